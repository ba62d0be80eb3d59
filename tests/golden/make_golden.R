# Writes table.csv and clm.json, the values that the tests compare with.
# Run in this folder: Rscript make_golden.R   (needs ordinal, sandwich, jsonlite)
suppressMessages({library(ordinal); library(sandwich); library(jsonlite)})

set.seed(1)
n <- 400
d <- data.frame(a = round(rnorm(n), 3), b = round(rnorm(n, 2, 1.5), 3), c = rbinom(n, 1, 0.4),
                w = sample(1:4, n, TRUE), group = rep(1:40, each = 10))
latent <- 0.9 * d$a - 0.5 * d$b + 0.7 * d$c + rnorm(40, sd = 0.5)[d$group] + exp(0.3 * d$c) * rlogis(n)
d$y <- findInterval(latent, c(-3, -1.7, -0.8, 0.4, 1.5))
write.csv(d, "table.csv", row.names = FALSE)
# Five levels too, since symmetric cutpoints differ between odd and even counts.
tables <- list("6" = transform(d, y = factor(y)), "5" = transform(d, y = factor(pmin(y, 4))))
control <- clm.control(gradTol = 1e-9, maxIter = 500, convergence = "silent")

# Reports a fit in this package's order and signs: real cutpoints, coefficients,
# nominal effects at each cutpoint, scale effects.
describe <- function(fit) {
  J <- fit$tJac
  k <- ncol(J); q <- length(fit$alpha) / k - 1; p <- length(fit$beta); s <- length(fit$zeta)
  unit <- diag(length(coef(fit)))
  map <- rbind(J %*% unit[1:k, , drop = FALSE], unit[k * (q + 1) + seq_len(p), ])
  for (j in seq_len(q)) map <- rbind(map, -J %*% unit[k * j + 1:k, , drop = FALSE])
  map <- rbind(map, unit[k * (q + 1) + p + seq_len(s), , drop = FALSE])
  list(estimates = c(map %*% coef(fit)), errors = sqrt(diag(map %*% vcov(fit) %*% t(map))),
       log_likelihood = fit$logLik, aic = AIC(fit), bic = BIC(fit))
}

fit_case <- function(levels = "6", link = "logit", cutpoints = "flexible", weighted = FALSE,
                     nominal = FALSE, scale = FALSE) {
  arguments <- list(if (nominal) y ~ a + b else y ~ a + b + c, data = tables[[levels]], link = link,
                    threshold = cutpoints, control = control)
  if (weighted) arguments$weights <- d$w
  if (nominal) arguments$nominal <- ~c
  if (scale) arguments$scale <- if (nominal) ~b else ~b + c
  fit <- do.call(clm, arguments)
  stopifnot(link == "cauchit" || fit$maxGradient < 1e-6)
  null <- do.call(clm, modifyList(arguments[!names(arguments) %in% c("nominal", "scale")][-1], list(formula = y ~ 1)))
  c(list(levels = as.integer(levels), link = link, cutpoints = cutpoints, weighted = weighted,
         nominal = nominal, scale = scale, lr_statistic = 2 * (fit$logLik - null$logLik)), describe(fit))
}

links <- c("logit", "probit", "cloglog", "loglog", "cauchit")
structures <- c("flexible", "equidistant", "symmetric")
grid <- rbind(
  expand.grid(levels = c("5", "6"), link = links, cutpoints = structures, weighted = FALSE,
              nominal = FALSE, scale = FALSE, stringsAsFactors = FALSE),
  expand.grid(levels = "6", link = links, cutpoints = structures, weighted = TRUE,
              nominal = c(FALSE, TRUE), scale = c(FALSE, TRUE), stringsAsFactors = FALSE))
fits <- lapply(seq_len(nrow(grid)), function(i) do.call(fit_case, as.list(grid[i, ])))

six <- tables[["6"]]
nominal_tests <- list()
for (link in links[1:4]) for (cutpoints in structures) {
  fit <- clm(y ~ a + b + c, data = six, weights = w, link = link, threshold = cutpoints)
  everything <- update(fit, y ~ 1, nominal = ~a + b + c)
  tests <- nominal_test(fit)
  nominal_tests[[length(nominal_tests) + 1]] <- list(
    link = link, cutpoints = cutpoints, df = c(tests$Df[-1], everything$edf - fit$edf),
    statistic = c(tests$LRT[-1], 2 * (everything$logLik - fit$logLik)))
}

robust <- lapply(links[1:3], function(link) {
  fit <- clm(y ~ a + b + c, data = six, link = link, control = control)
  list(link = link, sandwich = unname(sandwich(fit)), cluster = unname(vcovCL(fit, cluster = d$group)))
})

fit <- clm(y ~ a + b + c, data = six, control = control)
bands <- predict(fit, newdata = six[1:3, c("a", "b", "c")], interval = TRUE)

versions <- sapply(c("base", "ordinal", "sandwich"), function(p) as.character(packageVersion(p)), simplify = FALSE)
write_json(list(versions = versions, fits = fits, nominal_tests = nominal_tests, robust = robust,
                bands = list(lower = unname(bands$lwr), upper = unname(bands$upr))),
           "clm.json", digits = I(11), auto_unbox = TRUE)
