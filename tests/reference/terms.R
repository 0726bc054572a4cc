# Writes invented.csv, and R's numbers for formulas, marginal effects, zero inflation and bandwidths on it.
# Run it from this folder: Rscript terms.R. Needs marginaleffects, pscl, sandwich and Hmisc.
suppressMessages({library(splines); library(marginaleffects); library(jsonlite); library(MASS)})
set.seed(12)
n <- 240
d <- data.frame(
  x = round(rnorm(n), 3), z = round(runif(n, 0.5, 4), 3), site = sample(c(1, 2, 5), n, TRUE), on = rbinom(n, 1, 0.4),
  g = sample(c("a", "b", "c"), n, TRUE), h = sample(c("u", "v"), n, TRUE), size = round(runif(n, 1, 3), 2), day = 1:n
)
eta <- with(d, 0.6 * x + 0.5 * log(z) + 0.5 * (site == 2) + 0.4 * (g == "b") + 0.3 * on * x - 0.4)
d$y <- round(3 + eta + rnorm(n), 3)
d$event <- rbinom(n, 1, plogis(eta))
d$count <- rpois(n, d$size * exp(eta))
d$inflated <- rnegbin(n, d$size * exp(1.2 + eta), 3) * rbinom(n, 1, 0.7)
d$slow <- round(as.numeric(arima.sim(list(ar = 0.6), n)), 3)
d$drifting <- round(d$slow + as.numeric(arima.sim(list(ar = 0.9), n)), 3)
write.csv(d, "invented.csv", row.names = FALSE)
d <- read.csv("invented.csv", stringsAsFactors = TRUE)
tight <- glm.control(epsilon = 1e-14, maxit = 200)

side <- function(depth) {
  if (depth == 0) return(sample(c("x", "z", "g", "h", "log(z)"), 1))
  left <- side(depth - 1); right <- side(sample(0:(depth - 1), 1))
  switch(sample(8, 1, prob = c(4, 1, 2, 2, 1, 1, 1, 1)),
    paste(left, "+", right), paste(left, "-", right), paste0("(", left, "):(", right, ")"), paste(left, "*", right),
    paste0("(", left, ")/", right), paste0("(", left, ") %in% (", right, ")"), paste0("(", left, " + x + g)^2"),
    paste0(left, " + (", right, sample(c(" - 1)", " + 0)"), 1)))
}
sides <- c(
  "x %in% g", "x + (z - 1)", "x - (z - 1)", "0 + x + 1", "x:z + x:g", "g:h", "g:h - 1", "x:g + x:h - 1", "(x + z)/g",
  "x %in% (g + h)", "g + x %in% g:h", "g*h*x - g:h", "bs(z, degree = 1)", "bs(z, degree = 2)", "bs(z, df = 5)",
  "bs(z, df = 3, degree = 1)", "bs(z, knots = c(1, 2))", "poly(x, 3)", "-x + z + x", replicate(150, side(3))
)
models <- lapply(unique(sides), function(right) {
  fit <- lm(as.formula(paste("y ~", right)), d)
  list(right = right, terms = I(labels(terms(fit))), rank = fit$rank, rss = deviance(fit))
})

knots <- quantile(d$z, c(.05, .35, .65, .95))
mean_z <- mean(d$z)
sd_z <- sd(d$z); inner <- quantile(d$z, c(1, 2) / 3); ends <- range(d$z)
# R's spelling where ours differs. marginaleffects can learn a basis afresh from the shifted values, and then gives a
# slope of 0, so it gets the same models in a form that learns nothing.
spelt <- c(
  "scale(z)" = "I((z - mean_z) / sd_z)", "poly(z, 3)" = "z + I(z^2) + I(z^3)",
  "bs(z, df = 5)" = "bs(z, knots = inner, Boundary.knots = ends)",
  "rcs(z, 4)" = "unname(Hmisc::rcspline.eval(z, knots = knots, inclx = TRUE))", "center(z)" = "I(z - mean_z)",
  "boxcox(z, 0.5)" = "I((z^0.5 - 1) / 0.5)", "C(site) + x" = "factor(site) + x"
)
rights <- c(
  "x + z + g + on", "factor(site) + x", "x * factor(site)", "x * g * on", "x + I(x^2)", "I(x * z)", "I(1 / z)",
  paste0(c("log", "log2", "log10", "log1p", "exp", "sqrt", "sin", "cos"), "(z)"), "abs(x)",
  "poly(z, 2, raw = TRUE) * h", "I(g == 'b') + x", "I(x * (x > 0)) + x", names(spelt)
)
effects <- list()
for (right in rights) for (outcome in c("y", "event", "count")) {
  own <- if (right %in% names(spelt)) spelt[[right]] else right
  offset <- if (outcome == "count") " + offset(log(size))" else ""
  family <- switch(outcome, y = gaussian(), event = binomial(), count = poisson())
  fit <- glm(as.formula(paste0(outcome, " ~ ", own, offset)), family, d, control = tight)
  used <- intersect(all.vars(formula(fit))[-1], setdiff(names(d), "size"))
  found <- suppressWarnings(avg_slopes(fit, variables = used, newdata = d, eps = 1e-4, numderiv = list("fdcenter", eps = 1e-4)))
  effects[[length(effects) + 1]] <- list(
    formula = paste0(outcome, " ~ ", right, offset), effects = as.data.frame(found)[c("term", "contrast", "estimate", "std.error")]
  )
}
d$over <- d$site > 1
step <- avg_slopes(glm(event ~ x + over, binomial, d, control = tight), variables = "over", numderiv = "richardson")

inflated <- lapply(c(poisson = "poisson", negative_binomial = "negbin"), function(dist) {
  fit <- pscl::zeroinfl(inflated ~ x + g + offset(log(size)) | 1, d, dist = dist, reltol = 1e-15)
  list(
    slopes = unname(coef(fit)[2:4]), errors = unname(sqrt(diag(vcov(fit)))[2:4]), aic = AIC(fit),
    share = unname(plogis(coef(fit)[5])), clustered = unname(sqrt(diag(sandwich::vcovCL(fit, cluster = (d$day - 1) %/% 6)))[2:4])
  )
})

andrews <- function(formula) {
  fit <- lm(formula, d)
  weights <- c(0, colMeans(model.matrix(fit)^2)[-1]^-2)
  sandwich::bwAndrews(fit, kernel = "Bartlett", prewhite = 0, weights = weights)
}
bandwidths <- sapply(c("drifting ~ slow", "drifting ~ x", "drifting ~ slow + z"), function(f) andrews(as.formula(f)), simplify = FALSE)

weighted <- lm(y ~ x + z, d, weights = size)
koenker <- n * summary(lm(residuals(weighted, "pearson")^2 ~ x + z, d))$r.squared

versions <- sapply(c("base", "marginaleffects", "pscl", "sandwich"), function(p) as.character(packageVersion(p)), simplify = FALSE)
write_json(
  list(
    versions = versions, models = models, effects = effects, step = c(step$estimate, step$std.error), inflated = inflated,
    bandwidths = bandwidths, weighted_breusch_pagan = koenker
  ),
  "terms.json", digits = I(11), auto_unbox = TRUE
)
