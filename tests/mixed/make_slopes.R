# Writes slopes.json: clmm's fits with random slopes or an offset, and the trial that some are of.
# Run in this folder: Rscript make_slopes.R   (needs ordinal and jsonlite)
suppressMessages({library(ordinal); library(jsonlite)})

set.seed(1)
trial <- expand.grid(week = 0:4, id = 1:40)
trial <- within(trial, {
  arm <- id %% 2; site <- (id - 1) %/% 4; rater <- sample(8, length(id), TRUE)
  dose <- round(rnorm(length(id)), 2)
  first <- rnorm(40); second <- 0.3 * first + rnorm(40)
  y <- findInterval(0.5 * arm + 0.3 * week + dose + 1.2 * first[id] + 0.6 * second[id] * week +
                      rnorm(10)[site + 1] + 0.7 * rnorm(8)[rater] + rlogis(length(id)), c(-1, 0.5, 2, 3.5))
  rm(first, second)
})
tables <- list(trial = transform(trial, y = factor(y), id = factor(id), site = factor(site), rater = factor(rater)),
               wine = transform(wine, y = rating))

fit_case <- function(table, formula, link = "logit") {
  fit <- clmm(as.formula(formula), data = tables[[table]], link = link,
              control = clmm.control(innerCtrl = "noWarn"))
  message(formula)
  list(estimates = unname(coef(fit)), log_likelihood = fit$logLik, n_parameters = fit$edf,
       covariances = lapply(VarCorr(fit), function(v) matrix(v, nrow(v))),
       effects = unname(as.matrix(ranef(fit)[[1]])[1:5, ]))
}
fits <- list(
  one = fit_case("trial", "y ~ week + arm + (1 + week | id)"),
  probit = fit_case("trial", "y ~ week + arm + (1 + week | id)", "probit"),
  nested = fit_case("trial", "y ~ week + arm + (1 + week | id) + (1 | site)"),
  crossed = fit_case("trial", "y ~ week + arm + (1 + week | id) + (1 | rater)"),
  offset = fit_case("trial", "y ~ week + arm + offset(dose) + (1 + week | id)"),
  boundary = fit_case("wine", "y ~ temp + contact + (1 + contact | judge)"))

versions <- sapply(c("base", "ordinal"), function(p) as.character(packageVersion(p)), simplify = FALSE)
write_json(list(versions = versions, trial = as.list(trial), fits = fits), "slopes.json",
           digits = I(9), auto_unbox = TRUE)
