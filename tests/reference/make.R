# Writes the test data and R's numbers for them. Run it from this folder: Rscript make.R
# Needs car, lmtest, sandwich, rms, pROC, logistf, pmsampsize, performance, nortest, tseries, nlme, quantreg, mice,
# nnet and ordinal.
suppressMessages({
  library(car); library(lmtest); library(sandwich); library(MASS); library(jsonlite)
})
tight <- glm.control(epsilon = 1e-14, maxit = 200)
save_data <- function(d, name) {
  write.csv(d, paste0(name, ".csv"), row.names = FALSE)
  read.csv(paste0(name, ".csv"), stringsAsFactors = TRUE)
}

air <- save_data(transform(airquality, Month = month.abb[Month], Day = seq_along(Day)), "airquality")
prestige <- save_data(transform(Prestige, census = census %/% 1000), "prestige")
births <- save_data(transform(birthwt[, 1:8], race = c("white", "black", "other")[race]), "births")
chile <- transform(Chile[seq(1, 2700, by = 4), ], vote = ifelse(vote == "Y", "yes", "no"))
chile <- save_data(chile[, c("vote", "region", "sex", "age", "education", "income", "statusquo")], "chile")

test_of <- function(test) list(statistic = unname(test$statistic), p = unname(test$p.value))
errors_of <- function(covariance) unname(sqrt(diag(covariance)))

spline_columns <- function(x) {
  outer <- if (length(x) < 100) c(.05, .35, .65, .95) else c(.05, .275, .5, .725, .95)
  Hmisc::rcspline.eval(x, knots = quantile(x, outer))
}

common <- function(fit, d, continuous, splined) {
  is_glm <- inherits(fit, "glm")
  refit <- function(extra) {
    d$extra <- extra
    if (is_glm) glm(update(formula(fit), . ~ . + extra), binomial, d, control = tight) else lm(update(formula(fit), . ~ . + extra), d)
  }
  vifs <- vif(fit, type = "terms")
  dropped <- drop1(fit, test = if (is_glm) "LRT" else "F")
  tidwell <- coef(summary(refit(sapply(d[continuous], function(x) ifelse(x == 0, 0, x * log(x))))))
  splines <- lapply(setNames(splined, splined), function(name) {
    table <- anova(fit, refit(spline_columns(d[[name]])), test = if (is_glm) "Rao" else "F")
    list(statistic = table[2, 5], p = table[2, 6])
  })
  x <- model.matrix(fit)
  singular <- svd(sweep(x, 2, sqrt(colSums(x^2)), "/"))$d
  list(
    rows = nobs(fit), names = names(coef(fit)), coefficients = unname(coef(summary(fit))),
    intervals = unname(if (is_glm) confint.default(fit) else confint(fit)),
    log_likelihood = as.numeric(logLik(fit)), aic = AIC(fit), bic = BIC(fit), deviance = deviance(fit),
    vif = unname(if (is.matrix(vifs)) vifs[, 1] else vifs), condition_indices = singular[1] / singular,
    leverage = unname(hatvalues(fit)), studentised = unname(rstudent(fit)), cooks = unname(cooks.distance(fit)),
    dfbetas = unname(dfbetas(fit)[1:12, ]), fitted = unname(fitted(fit)),
    drop_statistic = dropped[-1, ncol(dropped) - 1], drop_p = dropped[-1, ncol(dropped)],
    drop_aic_rise = dropped$AIC[-1] - dropped$AIC[1],
    term_p = head(Anova(fit, type = 3, test.statistic = if (is_glm) "Wald" else "F")[-1, if (is_glm) 3 else 4], length(labels(terms(fit)))),
    box_tidwell = unname(tidwell[grep("^extra", rownames(tidwell)), , drop = FALSE]), splines = splines,
    hc3 = errors_of(vcovHC(fit, "HC3"))
  )
}

linear <- function(formula, d, continuous, splined) {
  d <- na.omit(d[all.vars(formula)])
  fit <- lm(formula, d)
  r <- resid(fit)
  f <- fitted(fit)
  c(common(fit, d, continuous, splined), list(
    r2 = summary(fit)$r.squared, r2_adjusted = summary(fit)$adj.r.squared, sigma = sigma(fit),
    overall = unname(summary(fit)$fstatistic[1]),
    reset = test_of(resettest(fit)), breusch_pagan = test_of(bptest(fit)), white = test_of(bptest(fit, ~ f + I(f^2), data = data.frame(f))),
    shapiro_wilk = test_of(shapiro.test(r)), jarque_bera = test_of(tseries::jarque.bera.test(r)),
    anderson_darling = test_of(nortest::ad.test(r)),
    skewness = mean(r^3) / mean(r^2)^1.5, excess_kurtosis = mean(r^4) / mean(r^2)^2 - 3
  ))
}

logistic <- function(formula, d, continuous, splined) {
  d <- na.omit(d[all.vars(formula)])
  fit <- glm(formula, binomial, d, control = tight)
  eta <- predict(fit)
  lemeshow <- performance::performance_hosmer(fit)
  shrunk <- (1 - (fit$rank - 1) / (fit$null.deviance - fit$deviance)) * (1 - exp((fit$deviance - fit$null.deviance) / nobs(fit)))
  riley <- pmsampsize::pmsampsize("b", csrsquared = shrunk, parameters = fit$rank - 1, prevalence = mean(fit$y))
  auc <- pROC::ci.auc(pROC::roc(fit$y, fitted(fit), quiet = TRUE), method = "delong")
  c(common(fit, d, continuous, splined), list(
    null_deviance = fit$null.deviance, r2_mcfadden = unname(performance::r2_mcfadden(fit)$R2),
    r2_cox_snell = unname(performance::r2_coxsnell(fit)), r2_nagelkerke = unname(performance::r2_nagelkerke(fit)),
    r2_tjur = unname(performance::r2_tjur(fit)),
    hosmer_lemeshow = list(statistic = lemeshow$chisq, p = lemeshow$p.value),
    link_test = unname(coef(summary(glm(fit$y ~ eta + I(eta^2), binomial, control = tight)))[3, 3:4]),
    riley = unname(riley$results_table[1:3, 1]), auc = as.numeric(auc)
  ))
}

models <- list(
  airquality = linear(Ozone ~ Solar.R + Wind + Temp + Month, air, c("Solar.R", "Wind", "Temp"), c("Solar.R", "Wind", "Temp")),
  prestige = linear(prestige ~ education + income + women + type, prestige, c("education", "income", "women"), c("education", "women")),
  births = logistic(low ~ age + lwt + race + smoke + ht, births, c("age", "lwt"), c("age", "lwt")),
  chile = logistic(vote ~ region + sex + age + education + income + statusquo, chile, c("age", "income"), c("age", "statusquo"))
)

formulas <- lapply(list(
  "log(prestige) ~ education * type + I(women^2)", "prestige ~ type + education:type", "prestige ~ type + income - 1",
  "prestige ~ poly(education, 3) + sqrt(income)", "prestige ~ (education + women + type)^2", "prestige ~ 1"
), function(text) {
  fit <- lm(as.formula(text), na.omit(prestige))
  list(formula = text, coefficients = unname(coef(summary(fit))), aic = AIC(fit), r2 = summary(fit)$r.squared)
})

complete_air <- na.omit(air)
ozone <- lm(Ozone ~ Solar.R + Wind + Temp, complete_air)
by_census <- lm(prestige ~ education + income + women, prestige)
by_region <- glm(vote ~ sex + age + statusquo, binomial, chile, control = tight)
ar1 <- nlme::gls(formula(ozone), complete_air, nlme::corAR1(), method = "ML", control = list(tolerance = 1e-12, msTol = 1e-12))
firth_of <- function(formula, d) {
  fit <- logistf::logistf(
    formula, d, control = logistf::logistf.control(maxit = 500, lconv = 1e-12, gconv = 1e-10, xconv = 1e-10),
    plcontrol = logistf::logistpl.control(maxit = 2000, lconv = 1e-10, xconv = 1e-10)
  )
  lapply(list(estimate = coef(fit), std_error = sqrt(diag(vcov(fit))), low = fit$ci.lower, high = fit$ci.upper, p = fit$prob), unname)
}
separated <- transform(births, rare = as.numeric(lwt > 200))
limit <- glm(low ~ age + smoke + rare, binomial, separated, control = glm.control(1e-14, 200))
powers <- boxcox(ozone, seq(0, 0.5, by = 1e-5), plotit = FALSE)
analyses <- lapply(1:5, function(k) lm(prestige ~ education + income, prestige[-(k * 7 + 0:3), ]))
rubin <- summary(mice::pool(mice::as.mira(analyses)))
continuous_riley <- pmsampsize::pmsampsize("c", rsquared = 0.2, parameters = 25, intercept = 1.9, sd = 0.1)

methods <- list(
  durbin_watson = test_of(dwtest(ozone, alternative = "two.sided", exact = FALSE)),
  breusch_godfrey = list(test_of(bgtest(ozone)), test_of(bgtest(ozone, order = 3))),
  newey_west = lapply(setNames(1:8, 1:8), function(lag) errors_of(NeweyWest(ozone, lag = lag, prewhite = FALSE, adjust = TRUE))),
  cluster_linear = errors_of(vcovCL(by_census, prestige$census)), cluster_logistic = errors_of(vcovCL(by_region, ~region)),
  cluster_anova = anova(lm(resid(by_census) ~ factor(prestige$census)))[1, 4],
  ar1 = list(estimate = unname(coef(ar1)), std_error = errors_of(vcov(ar1)), rho = unname(coef(ar1$modelStruct$corStruct, FALSE))),
  huber = unname(coef(summary(rlm(formula(by_census), prestige, acc = 1e-12, maxit = 500)))[, 1:2]),
  lad = unname(coef(quantreg::rq(formula(by_census), data = prestige))),
  firth = firth_of(low ~ age + lwt + race + smoke + ht, births), firth_separated = firth_of(low ~ age + smoke + rare, separated),
  separated_limit = list(coefficients = unname(coef(summary(limit))[1:3, 1:2]), deviance = deviance(limit)),
  spline = unname(coef(lm(Ozone ~ Hmisc::rcspline.eval(Wind, quantile(Wind, c(.05, .35, .65, .95)), inclx = TRUE), complete_air))),
  box_cox = c(powers$x[which.max(powers$y)], range(powers$x[powers$y > max(powers$y) - qchisq(.95, 1) / 2])),
  rubin = list(estimate = rubin$estimate, std_error = rubin$std.error, df = rubin$df, p = rubin$p.value),
  riley_continuous = unname(continuous_riley$results_table[1:3, 1])
)

# Other families, weights, selection and validation.
quine <- read.csv("../../data/quine.csv", stringsAsFactors = TRUE)
housing <- read.csv("../../data/housing.csv", stringsAsFactors = TRUE)
housing$Sat <- ordered(housing$Sat, c("Low", "Medium", "High"))
insurance <- save_data(transform(Insurance, District = paste0("d", District), Group = as.integer(Group), Age = as.integer(Age)), "insurance")
cancer <- save_data(with(esoph, data.frame(age = as.integer(agegp), alcohol = as.integer(alcgp), cases = ncases, people = ncases + ncontrols)), "cancer")
survey <- save_data(WVS[seq(1, 5381, by = 6), c("poverty", "religion", "country", "age", "gender")], "survey")
survey$poverty <- ordered(survey$poverty, levels(WVS$poverty))
of_fit <- function(fit, table = coef(summary(fit))) list(
  estimate = unname(table[, 1]), std_error = unname(table[, 2]), log_likelihood = as.numeric(logLik(fit)), aic = AIC(fit), bic = BIC(fit)
)
of_glm <- function(fit) c(of_fit(fit), list(
  leverage = unname(hatvalues(fit)), cooks = unname(cooks.distance(fit)), dispersion = sum(resid(fit, "pearson")^2) / fit$df.residual
))
with_terms <- function(fit) c(of_glm(fit), list(
  deviance = deviance(fit), null_deviance = fit$null.deviance, vif = unname(as.matrix(vif(fit))[, 1]),
  drop = drop1(fit, test = "LRT")$LRT[-1], hc3 = errors_of(vcovHC(fit, "HC3"))
))
negative <- glm.nb(Days ~ Eth + Sex + Age + Lrn, quine, control = tight)
multinomial <- nnet::multinom(
  factor(poverty, ordered = FALSE) ~ religion + country + age + gender, survey, reltol = 1e-15, abstol = 0, maxit = 2000, Hess = TRUE, trace = FALSE
)
exact <- ordinal::clm.control(gradTol = 1e-10)
cumulative <- function(fit) {
  order <- c(seq_along(fit$beta) + length(fit$alpha), seq_along(fit$alpha))
  c(of_fit(fit, coef(summary(fit))[order, ]), list(names = rownames(coef(summary(fit)))[order]))
}
proportional <- polr(poverty ~ religion + country + age + gender, survey, Hess = TRUE, control = list(reltol = 1e-15))
brant <- poTest(proportional)
# car fills the lower block of the covariance without transposing it, so the joint test is also computed directly.
x <- model.matrix(proportional)
sides <- lapply(1:2, function(k) glm(as.integer(survey$poverty) > k ~ x - 1, binomial, control = tight))
between <- vcov(sides[[1]]) %*% crossprod(x * fitted(sides[[2]]) * (1 - fitted(sides[[1]])), x) %*% vcov(sides[[2]])
gap <- (coef(sides[[1]]) - coef(sides[[2]]))[-1]
symmetric <- drop(gap %*% solve((vcov(sides[[1]]) + vcov(sides[[2]]) - between - t(between))[-1, -1], gap))
weighted <- lm(prestige ~ education + women, prestige, weights = income)
families <- list(
  poisson = with_terms(glm(Days ~ Eth + Sex + Age + Lrn, poisson, quine, control = tight)),
  exposure = with_terms(glm(Claims ~ District + Group + Age + offset(log(Holders)), poisson, insurance, control = tight)),
  negative_binomial = c(with_terms(negative), theta = negative$theta),
  probit = with_terms(glm(low ~ age + lwt + race + smoke, binomial("probit"), births, control = tight)),
  trials = of_glm(glm(cbind(cases, people - cases) ~ age + alcohol, binomial, cancer, control = tight)),
  weights = c(of_glm(weighted), list(r2 = summary(weighted)$r.squared, hc3 = errors_of(vcovHC(weighted, "HC3")))),
  multinomial = c(
    of_fit(multinomial, cbind(c(t(coef(multinomial))), errors_of(vcov(multinomial)))),
    list(drop = Anova(multinomial)[, 1], fitted = unname(fitted(multinomial)[1:5, ]))
  ),
  ordinal = c(
    cumulative(ordinal::clm(formula(proportional), data = survey, control = exact)),
    list(drop = Anova(proportional)[, 1], vif = unname(vif(proportional)[, 1]), brant = symmetric, brant_car = drop(brant$chisq), brant_df = brant$df, brant_each = unname(brant$chisq.p))
  ),
  partial = cumulative(ordinal::clm(poverty ~ age + gender, nominal = ~religion, data = survey, control = exact)),
  frequencies = cumulative(ordinal::clm(Sat ~ Infl + Type + Cont, weights = Freq, data = housing, control = exact))
)

boston <- read.csv("../../data/boston.csv")
everything <- glm(low ~ age + lwt + race + smoke + ptl + ht + ui, binomial, births)
chosen <- function(fit, ...) labels(terms(step(fit, trace = 0, ...)))
crowded <- lm(prestige ~ (education + income + women + type)^2, na.omit(prestige))
set.seed(1)
optimism <- rms::validate(rms::lrm(formula(everything), births, x = TRUE, y = TRUE), B = 4000)
linear_optimism <- rms::validate(rms::ols(prestige ~ education + income + women + type, na.omit(prestige), x = TRUE, y = TRUE), B = 4000)
new_rows <- data.frame(education = c(8, 14), income = c(3000, 12000), women = c(10, 60))
choice <- list(
  backward_aic = chosen(lm(medv ~ ., boston), direction = "backward"), both_bic = chosen(everything, k = log(189)),
  forward_aic = chosen(update(everything, . ~ 1), scope = formula(everything), direction = "forward"),
  interactions = chosen(crowded),
  optimism = list(
    auc = 0.5 + optimism["Dxy", "index.corrected"] / 2, brier = optimism["B", "index.corrected"],
    calibration_slope = optimism["Slope", "index.corrected"], r2 = linear_optimism["R-square", "index.corrected"]
  ),
  predict = unname(cbind(predict(by_census, new_rows, interval = "confidence"), predict(by_census, new_rows, interval = "prediction")[, 2:3])),
  nested_f = unlist(anova(lm(prestige ~ education, prestige), by_census)[2, 5:6], use.names = FALSE),
  nested_lr = unlist(anova(update(everything, . ~ lwt + smoke), everything, test = "LRT")[2, 4:5], use.names = FALSE)
)

packages <- c("nnet", "ordinal", "rms", "car", "lmtest", "sandwich", "MASS", "logistf", "pROC", "pmsampsize", "performance", "nlme", "mice")
versions <- c(list(R = as.character(getRversion())), sapply(packages, function(p) as.character(packageVersion(p)), simplify = FALSE))
write_json(list(versions = versions, models = models, formulas = formulas, methods = methods, families = families, choice = choice), "r.json", digits = I(13), auto_unbox = TRUE)
