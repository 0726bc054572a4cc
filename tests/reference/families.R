# Writes households.csv, which is simulated, and R's numbers for each family with each kind of weight and an offset.
# Run it from this folder: Rscript families.R
# Needs survey, sandwich, statmod, betareg, pscl, glmmTMB, ordinal, VGAM, MASS, marginaleffects and jsonlite.
suppressMessages({
  library(survey); library(sandwich); library(jsonlite)
})
set.seed(13)
n <- 360
d <- data.frame(stratum = rep(1:6, each = 60), unit = rep(rep(1:5, each = 12), 6), x = rnorm(n), z = runif(n, 1, 4))
d <- transform(d, g = sample(c("a", "b", "c"), n, TRUE), shift = rnorm(n, 0, .3), village = stratum * 10 + unit)
d <- transform(d, w = exp(rnorm(n, 3 + stratum / 5, .5)), precision = runif(n, .5, 3), times = sample(4, n, TRUE))
eta <- with(d, .5 * x - .2 * z + .4 * (g == "b") + shift + rnorm(30, 0, .2)[factor(village)])
d$number <- eta + rnorm(n)
d$event <- rbinom(n, 1, plogis(eta))
d$n <- sample(5:40, n, TRUE)
d$hits <- rbinom(n, d$n, plogis(eta))
d$count <- rnbinom(n, 3, mu = exp(1.5 + eta))
d$inflated <- d$count * rbinom(n, 1, .75)
d$cost <- rgamma(n, 2, 2 / exp(3 + eta))
d$claims <- sapply(rpois(n, exp(.6 * (eta + 1))), function(k) sum(rgamma(k, 1.5))) * exp(.4 * eta)
d$share <- rbeta(n, 8 * plogis(eta), 8 * plogis(-eta))
d$part <- round(d$share, 1)
d$grade <- findInterval(eta + rlogis(n), c(-1.5, 0, 1))
d$gappy <- ifelse(runif(n) < .1 | d$village == 23, NA, d$z)
write.csv(data.frame(lapply(d, function(v) if (is.double(v)) signif(v, 6) else v)), "households.csv", row.names = FALSE, na = "")
d <- read.csv("households.csv")

tight <- glm.control(epsilon = 1e-14, maxit = 200)
errors_of <- function(covariance) unname(sqrt(diag(covariance)))
model <- function(outcome, more = "") as.formula(paste(outcome, "~ x + z + g", more))
gappy <- function(outcome) as.formula(paste(outcome, "~ x + gappy + g"))
# Units are numbered within strata, and one has no complete row.
full <- svydesign(~unit, strata = ~stratum, weights = ~w, data = d, nest = TRUE)
weighted <- svydesign(~1, weights = ~w, data = d)
complete <- !is.na(d$gappy)
by_design <- function(scores, bread) {
  every <- matrix(0, n, ncol(scores))
  every[complete, ] <- scores %*% bread
  errors_of(svyrecvar(every, full$cluster, full$strata, full$fpc))
}

of_glm <- function(fit, has_aic) {
  table <- summary(fit)$coefficients
  found <- list(
    estimate = table[, 1], std_error = table[, 2], p_value = table[, 4], hc3 = errors_of(vcovHC(fit, "HC3")),
    cluster = errors_of(vcovCL(fit, cluster = d$village, type = if (family(fit)$family == "gaussian") "HC1" else "HC0")),
    deviance = deviance(fit), null_deviance = fit$null.deviance, leverage = hatvalues(fit)[1:8],
    cooks_distance = cooks.distance(fit)[1:8], studentised_residual = rstudent(fit)[1:8], dfbetas = dfbetas(fit)[1:3, ],
    drop_deviance = drop1(fit)$Deviance[-1]
  )
  lapply(c(found, if (has_aic) list(aic = AIC(fit), bic = BIC(fit))), unname)
}
of_survey <- function(fit) {
  table <- summary(fit)$coefficients
  found <- list(estimate = table[, 1], std_error = table[, 2], p_value = table[, 4], conf_low = confint(fit)[, 1])
  lapply(c(found, list(g_p = drop(regTermTest(fit, ~g)$p))), unname)
}
slopes <- function(fit, ...) {
  found <- marginaleffects::avg_slopes(fit, variables = "x", numderiv = "richardson", ...)
  list(slope = c(found$estimate, found$std.error))
}

kinds <- list(
  linear = list("number", gaussian(), gaussian()),
  logistic = list("event", binomial(), quasibinomial()),
  probit = list("event", binomial("probit"), quasibinomial("probit")),
  trials = list("cbind(hits, n - hits)", binomial(), quasibinomial()),
  poisson = list("count", poisson(), quasipoisson()),
  quasi_poisson = list("claims", quasipoisson(), quasipoisson()),
  gamma = list("cost", Gamma("log"), Gamma("log")),
  tweedie = list("claims", statmod::tweedie(1.4, 0), statmod::tweedie(1.4, 0)),
  fractional = list("part", quasibinomial(), quasibinomial())
)
results <- list()
for (name in names(kinds)) {
  outcome <- kinds[[name]][[1]]; own <- kinds[[name]][[2]]; quasi <- kinds[[name]][[3]]
  has_aic <- !name %in% c("quasi_poisson", "tweedie", "fractional")
  fitted_with <- function(f, ...) do.call(glm, list(f, own, d, control = tight, ...))
  plain <- fitted_with(model(outcome))
  surveyed <- function(f, design) do.call(svyglm, list(f, design, family = quasi, control = tight))
  results[[name]] <- list(
    plain = c(of_glm(plain, has_aic), if (name != "trials") slopes(plain)),
    offset = of_glm(fitted_with(model(outcome, "+ offset(shift)")), has_aic),
    weighted = of_survey(surveyed(model(outcome), weighted)),
    survey = of_survey(surveyed(gappy(outcome), full))
  )
  # With weights, R's gamma likelihood takes them for frequencies.
  if (name %in% c("linear", "quasi_poisson", "gamma", "tweedie", "fractional"))
    results[[name]]$precision <- of_glm(fitted_with(model(outcome), weights = d$precision), name == "linear")
}

relative <- d$w[complete] / mean(d$w[complete])
some <- cbind(d[complete, ], relative)
negative <- suppressWarnings(MASS::glm.nb(gappy("count"), some, weights = relative, control = tight))
results$negative_binomial <- list(
  survey = of_survey(svyglm(gappy("count"), full, family = MASS::negative.binomial(negative$theta), control = tight))
)

exact <- betareg::betareg.control(reltol = 1e-15, fstol = 1e-12)
of_beta <- function(fit) {
  k <- 1:5
  list(
    estimate = unname(coef(fit)[k]), std_error = errors_of(vcov(fit))[k], precision = unname(coef(fit)[6]), aic = AIC(fit),
    r2_pseudo = fit$pseudo.r.squared, cluster = errors_of(vcovCL(fit, cluster = d$village, type = "HC0"))[k],
    leverage = unname(hatvalues(fit)[1:8])
  )
}
beta <- betareg::betareg(share ~ x + z + g, d, control = exact)
beta_survey <- betareg::betareg(share ~ x + gappy + g, some, weights = relative, control = exact)
results$beta <- list(
  plain = c(of_beta(beta), list(drop_aic = sapply(c("x", "z", "g"), function(term) AIC(update(beta, as.formula(paste(". ~ . -", term)))), USE.NAMES = FALSE))),
  offset = of_beta(betareg::betareg(share ~ x + z + g + offset(shift), d, control = exact))[c("estimate", "std_error", "precision", "aic")],
  survey = list(estimate = unname(coef(beta_survey)[1:5]), std_error = by_design(estfun(beta_survey), vcov(beta_survey))[1:5])
)

careful <- glmmTMB::glmmTMBControl(optCtrl = list(rel.tol = 1e-14, iter.max = 1e4, eval.max = 1e4))
free <- suppressWarnings(glmmTMB::glmmTMB(claims ~ x + z + g, d, family = glmmTMB::tweedie(), control = careful))
results$free_tweedie <- list(plain = list(
  estimate = unname(glmmTMB::fixef(free)$cond), variance_power = unname(glmmTMB::family_params(free)),
  log_likelihood = -free$fit$objective, aic = 2 * free$fit$objective + 2 * length(free$fit$par)
))

of_inflated <- function(fit) {
  share <- unname(plogis(coef(fit, "zero")))
  list(
    estimate = unname(coef(fit, "count")) + c(log1p(-share), 0, 0, 0, 0), slope_errors = errors_of(vcov(fit))[2:5],
    zero_share = share, aic = AIC(fit)
  )
}
for (dist in c("poisson", "negbin")) {
  inflated <- function(f) pscl::zeroinfl(f, d, dist = dist, reltol = 1e-15, ndeps = rep(1e-5, 6 + (dist == "negbin")))
  results[[paste0("inflated_", dist)]] <- list(
    plain = of_inflated(inflated(inflated ~ x + z + g | 1)),
    offset = of_inflated(inflated(inflated ~ x + z + g + offset(shift) | 1))
  )
}

cumulative <- function(f, data, ...) ordinal::clm(f, data = data, control = ordinal::clm.control(gradTol = 1e-10), ...)
slopes_first <- c(4:7, 1:3)
shifted <- cumulative(factor(grade) ~ x + z + g + offset(shift), d)
ordered <- ordinal::clm(factor(grade) ~ x + gappy + g, data = some, weights = relative, control = ordinal::clm.control(gradTol = 1e-10))
results$ordinal <- list(
  offset = list(estimate = unname(coef(shifted))[slopes_first], std_error = errors_of(vcov(shifted))[slopes_first], aic = AIC(shifted)),
  survey = list(estimate = unname(coef(ordered))[slopes_first], std_error = by_design(estfun(ordered), vcov(ordered))[slopes_first])
)

by_class <- c(t(matrix(1:15, 3)))
moved <- VGAM::vglm(factor(grade) ~ x + z + g, VGAM::multinomial(refLevel = 1), d, offset = cbind(d$shift, d$shift, d$shift), epsilon = 1e-13)
several <- VGAM::vglm(factor(grade) ~ x + gappy + g, VGAM::multinomial(refLevel = 1), some, weights = relative, epsilon = 1e-13)
left <- (outer(some$grade, 1:3, "==") - VGAM::fitted(several)[, -1]) * relative
columns <- model.matrix(gappy("grade"), some)
results$multinomial <- list(
  offset = list(estimate = unname(VGAM::coef(moved))[by_class], std_error = errors_of(VGAM::vcov(moved))[by_class], aic = VGAM::AIC(moved)),
  survey = list(
    estimate = unname(VGAM::coef(several))[by_class],
    std_error = by_design(columns[, rep(1:5, each = 3)] * left[, rep(1:3, 5)], VGAM::vcov(several))[by_class]
  )
)

packages <- c("survey", "sandwich", "statmod", "betareg", "pscl", "glmmTMB", "ordinal", "VGAM", "marginaleffects")
versions <- c(list(R = as.character(getRversion())), lapply(setNames(packages, packages), function(p) as.character(packageVersion(p))))
write_json(list(versions = versions, models = results), "families.json", digits = 11, auto_unbox = TRUE)
