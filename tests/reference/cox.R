# R's numbers for the models in cox.csv, from the tables that export.py writes: Rscript cox.R FOLDER
suppressMessages({ library(survival); library(jsonlite) })
models <- read.csv("cox.csv")
table_of <- function(name) read.csv(file.path(commandArgs(TRUE)[1], paste0(sub("/", "-", name), ".csv")))
tight <- coxph.control(eps = 1e-11)
found <- lapply(seq_len(nrow(models)), function(k) with(models[k, ], {
  d <- table_of(table)
  given <- list(as.formula(formula), d, control = tight, model = TRUE)
  if (nzchar(weights)) given$weights <- as.numeric(d[[weights]])
  if (nzchar(cluster)) given$cluster <- d[[cluster]]
  fit <- do.call(coxph, given)
  zph <- cox.zph(fit)$table
  list(estimate = coef(fit), std_error = sqrt(diag(vcov(fit))), log_likelihood = fit$loglik[2], bic = BIC(fit),
       martingale = head(residuals(fit), 8), dfbeta = head(residuals(fit, "dfbeta"), 8),
       schoenfeld = colSums(residuals(fit, "schoenfeld", weighted = FALSE)^2), zph = zph[, "chisq"],
       concordance = fit$concordance[["concordance"]])
}))
d <- table_of("survival/veteran")
fit <- coxph(Surv(time, status) ~ karno + age + strata(trt), d, control = tight)
new <- data.frame(karno = c(40, 80), age = 60, trt = 1:2, time = 120, status = 1)
curves <- summary(survfit(fit, new, conf.type = "log-log"), times = 120)
split <- survSplit(Surv(time, status) ~ ., d, cut = c(30, 100), episode = "period")
periods <- coxph(Surv(tstart, time, status) ~ age + karno:factor(period), split, control = tight)
means <- summary(survfit(Surv(time, status) ~ trt, d, stype = 2, ctype = 2), rmean = 200)$table
ranked <- concordance(Surv(time, status) ~ karno, d, reverse = TRUE)
write_json(list(
  models = found,
  risks = list(predicted = 1 - curves$surv, conf_low = 1 - curves$upper, conf_high = 1 - curves$lower),
  periods = list(estimate = coef(periods), std_error = sqrt(diag(vcov(periods)))),
  restricted = list(mean = means[, "rmean"], error = means[, "se(rmean)"]),
  concordance = c(ranked$concordance, sqrt(ranked$var)),
  brier = brier(coxph(Surv(time, status) ~ karno + age, d, model = TRUE), times = 120)$brier
), "cox.json", auto_unbox = TRUE, digits = I(11))
