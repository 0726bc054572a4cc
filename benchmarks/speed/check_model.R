# Seconds to fit and check each table in a folder, and then to draw it too: Rscript check_model.R FOLDER
suppressMessages({ library(performance); library(see) })
LONGEST <- 60
timed <- function(file) {
  d <- read.csv(file)
  setTimeLimit(elapsed = LONGEST, transient = TRUE)
  on.exit(setTimeLimit())
  checking <- system.time({
    fit <- if (startsWith(basename(file), "linear")) lm(y ~ ., d) else glm(y ~ ., binomial, d)
    checked <- check_model(fit, verbose = FALSE)
  }, gcFirst = FALSE)[["elapsed"]]
  png(tempfile(), 1400, 2000, res = 200)
  on.exit(dev.off(), add = TRUE)
  drawing <- tryCatch(system.time(print(plot(checked)), gcFirst = FALSE)[["elapsed"]], error = function(e) NA)
  c(checking, checking + drawing)
}
quietly <- function(file) tryCatch(suppressWarnings(suppressMessages(timed(file))), error = function(e) c(NA, NA))
files <- list.files(commandArgs(TRUE)[1], "[.]csv$", full.names = TRUE)
invisible(capture.output(quietly(files[1])))
for (file in files) {
  invisible(capture.output(times <- quietly(file)))
  cat(basename(file), times, sep = ",")
  cat("\n")
}
