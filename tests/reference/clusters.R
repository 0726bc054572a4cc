# Rscript clusters.R, in this folder
library(estimatr)
library(sandwich)
library(jsonlite)

d <- read.csv("households.csv")
d$row <- seq_len(nrow(d)) - 1
d$uneven <- floor(sqrt(d$row))
d$pair <- d$row %/% 2
d$month <- d$row %% 7
d$treated <- 1 * (d$uneven %in% c(2, 9, 17))

robust <- function(formula, ...) {
  fit <- lm_robust(formula, d, ...)
  list(std_error = unname(fit$std.error), df = unname(fit$df), p_value = unname(fit$p.value))
}
errors <- function(v) list(std_error = unname(sqrt(diag(v))))
# A GLM's CR2 is that of its last weighted least-squares step.
working <- function(fit) {
  root <- sqrt(fit$weights)
  x <- model.matrix(fit) * root
  z <- (fit$linear.predictors + fit$residuals) * root
  found <- lm_robust(z ~ 0 + x, clusters = d$uneven)
  list(std_error = unname(found$std.error), df = unname(found$df))
}
exact <- glm.control(1e-15, 100)
linear <- lm(number ~ x + z, d)
logistic <- glm(event ~ x + z, binomial, d, control = exact)

write_json(list(
  villages = robust(number ~ x + z, clusters = village),
  uneven = robust(number ~ x + z + treated, clusters = uneven),
  pairs = robust(number ~ x + z, clusters = pair),
  dummies = robust(number ~ x + z + factor(uneven), clusters = uneven),
  CR1 = robust(number ~ x + z, clusters = uneven, se_type = "stata"),
  HC1 = robust(number ~ x + z, se_type = "HC1"),
  HC2 = robust(number ~ x + z, se_type = "HC2"),
  logistic = working(logistic),
  logistic_HC2 = errors(vcovHC(logistic, "HC2")),
  gamma = working(glm(cost ~ x + z, Gamma("log"), d, control = exact)),
  two_way_CR1 = errors(vcovCL(linear, ~ village + month, type = "HC1", multi0 = FALSE)),
  two_way = errors(with(d, vcov(lm_robust(number ~ x + z, clusters = village)) +
    vcov(lm_robust(number ~ x + z, clusters = month)) -
    vcov(lm_robust(number ~ x + z, clusters = paste(village, month)))))
), "clusters.json", digits = NA, auto_unbox = TRUE)
