# About our battery in R. Prints the seconds, fit included: Rscript battery.R FAMILY FILE RUNS
suppressMessages({ library(car); library(lmtest); library(sandwich) })
arguments <- commandArgs(TRUE)
values <- matrix(readBin(arguments[2], "double", file.size(arguments[2]) / 8), ncol = 21)
d <- setNames(as.data.frame(values), c(paste0("x", 0:19), "y"))
rm(values)
fit_to <- function(data) if (arguments[1] == "linear") lm(y ~ ., data) else glm(y ~ ., binomial, data)
battery <- function(d) {
  fit <- fit_to(d)
  kept <- list(vif(fit), hatvalues(fit), cooks.distance(fit), rstudent(fit), dfbetas(fit))
  kept <- fit_to(cbind(d, tidwell = d[1:20] * log(d[1:20])))
  if (arguments[1] == "linear") {
    kept <- list(resettest(fit), bptest(fit), bgtest(fit), vcovHC(fit, "HC3"), shapiro.test(head(resid(fit), 5000)))
  } else {
    eta <- predict(fit)
    kept <- list(glm(d$y ~ eta + I(eta^2), binomial), rowsum(cbind(d$y, fitted(fit)), cut(eta, quantile(eta, 0:10 / 10), include.lowest = TRUE)))
  }
}
battery(head(d, 500))
cat(median(replicate(as.integer(arguments[3]), system.time(battery(d))[["elapsed"]])), "\n")
