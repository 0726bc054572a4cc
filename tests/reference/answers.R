# Contrasts and imputation: Rscript answers.R, in this folder.
suppressMessages({library(marginaleffects); library(mice); library(splines); library(jsonlite)})
births <- read.csv("births.csv", stringsAsFactors = TRUE)
chile <- read.csv("chile.csv", stringsAsFactors = TRUE, na.strings = c("", "NA"))
numbers <- function(found, link = identity) with(found, cbind(link(estimate), link(conf.low), link(conf.high)))

# The knots that bs(lwt, df = 4) would choose; marginaleffects needs them spelt out.
fit <- glm(low ~ smoke * age + bs(lwt, knots = 121, Boundary.knots = c(80, 250)) + race, binomial, births, control = list(epsilon = 1e-13))
contrasts <- list(
  difference = numbers(avg_comparisons(fit, variables = "smoke")),
  by_race = numbers(avg_comparisons(fit, variables = "smoke", by = "race")),
  ratio = numbers(avg_comparisons(fit, variables = "smoke", comparison = "lnratioavg"), exp),
  odds_ratio = numbers(avg_comparisons(fit, variables = "smoke", comparison = "lnoravg"), exp),
  spline = numbers(avg_comparisons(fit, variables = list(lwt = c(110, 150)))),
  levels = numbers(avg_comparisons(fit, variables = "race")),
  link = numbers(avg_comparisons(fit, variables = "smoke", type = "link")),
  risks = avg_predictions(fit, variables = "smoke")$estimate
)

# A third of education and of age go missing, the more so where statusquo is high.
chile <- na.omit(chile[c("statusquo", "age", "sex", "education", "income")])
place <- seq_len(nrow(chile))
chile$education[place %% 2 == 0 & chile$statusquo > 0] <- NA
chile$age[place %% 3 == 0 & chile$statusquo > -0.5] <- NA
pooled <- summary(pool(with(mice(chile, m = 100, seed = 1, printFlag = FALSE), lm(statusquo ~ age + sex + education + log(income)))))

versions <- sapply(c("marginaleffects", "mice"), function(name) as.character(packageVersion(name)), simplify = FALSE)
write_json(
  list(versions = versions, contrasts = contrasts, mice = cbind(pooled$estimate, pooled$std.error)),
  "answers.json", digits = 10, auto_unbox = TRUE
)
