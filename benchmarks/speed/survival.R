# Seconds for one model: Rscript survival.R FILE FORMULA
library(survival)
d <- read.csv(commandArgs(TRUE)[1]); formula <- as.formula(commandArgs(TRUE)[2])
typical <- function(name, work) {
  cat(name, "=", median(replicate(3, system.time(work(), gcFirst = FALSE)[["elapsed"]])), "\n", sep = "")
}
typical("coxph", function() coxph(formula, d))
typical("coxph and cox.zph", function() cox.zph(coxph(formula, d, x = TRUE)))
typical("and residuals", function() {
  fit <- coxph(formula, d, x = TRUE)
  list(cox.zph(fit), residuals(fit), residuals(fit, "schoenfeld"), residuals(fit, "dfbeta"))
})
