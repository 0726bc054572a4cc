# Seconds for one model: Rscript grouped.R FILE FAMILY FORMULA
suppressMessages({ library(lme4); library(glmmTMB); library(fixest); library(performance) })
given <- commandArgs(TRUE)
d <- read.csv(given[1]); formula <- as.formula(given[3])
family <- switch(given[2], linear = gaussian(), logistic = binomial(), poisson())
typical <- function(name, work) {
  once <- function() system.time(suppressWarnings(suppressMessages(work())), gcFirst = FALSE)[["elapsed"]]
  first <- once()
  cat(name, "=", if (first > 5) first else median(c(first, once(), once())), "\n", sep = "")
}
if (grepl("[|][^(]*[)]", given[3])) {
  by_lme4 <- function() if (given[2] == "linear") lmer(formula, d) else glmer(formula, d, family)
  typical("lme4", by_lme4)
  typical("glmmTMB", function() glmmTMB(formula, d, family))
  typical("lme4 and check_model", function() check_model(by_lme4(), verbose = FALSE))
} else {
  typical("fixest", function() if (given[2] == "linear") feols(formula, d) else fepois(formula, d))
}
