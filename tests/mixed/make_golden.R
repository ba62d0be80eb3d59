# Writes clmm.json, the values that the tests of the mixed model compare with.
# Run in this folder: Rscript make_golden.R   (needs ordinal, emmeans, jsonlite; takes some minutes)
# wine (Randall 1989) and soup (Christensen, Cleaver and Brockhoff 2011) come with ordinal.
suppressMessages({library(ordinal); library(jsonlite)})

tables <- list(wine = transform(wine, y = rating), soup = transform(soup, y = SURENESS))
fixed <- list(wine = c("temp", "contact"), soup = c("PROD", "DAY", "GENDER"))
# Tighter than the defaults. Tighter still, the inner line search stalls on rounding.
control <- clmm.control(gradTol = 1e-5, rel.tol = 1e-12, maxLineIter = 10, innerCtrl = "noWarn")

fit_case <- function(table, groups, link = "logit", n_quadrature = 1, cutpoints = "flexible",
                     weighted = FALSE, columns = fixed[[table]], start = NULL) {
  data <- tables[[table]]
  data$w <- if (weighted) 1 + seq_len(nrow(data)) %% 3 else 1
  formula <- reformulate(c("1", columns, sprintf("(1 | %s)", groups)), "y")
  # With one grouping, clmm's compiled code swaps these two links. clm does not, nor does
  # clmm with several groupings or useMatrix = TRUE; see the check below.
  swapped <- c(cloglog = "loglog", loglog = "cloglog")
  asked <- if (length(groups) == 1 && link %in% swapped) swapped[[link]] else link
  arguments <- list(formula, data = data, weights = data$w, link = asked, nAGQ = n_quadrature,
                    threshold = cutpoints, control = control)
  arguments$start <- start
  fit <- do.call(clmm, arguments)
  # Real cutpoints, then coefficients.
  k <- ncol(fit$tJac); unit <- diag(nrow(fit$Hessian))
  map <- rbind(fit$tJac %*% unit[1:k, ], unit[k + seq_along(fit$beta), ])
  covariance <- solve(fit$Hessian)
  sd <- sapply(fit$ST, c)
  list(table = table, columns = I(columns), groups = I(groups), link = link,
       n_quadrature = n_quadrature, cutpoints = cutpoints, weighted = weighted,
       estimates = c(fit$Theta, unname(fit$beta)), errors = sqrt(diag(map %*% covariance %*% t(map))),
       sd = I(unname(abs(sd[groups]))), log_likelihood = fit$logLik, aic = AIC(fit),
       # How far clmm stopped from its own optimum: the longest entry of Newton's step.
       remaining_step = max(abs(covariance %*% fit$gradient)))
}

by_matrix <- clmm(y ~ temp + contact + (1 | judge), data = tables$wine, link = "cloglog", useMatrix = TRUE)
stopifnot(abs(by_matrix$logLik - fit_case("wine", "judge", "cloglog")$log_likelihood) < 1e-3)

fits <- list()
add <- function(...) fits[[length(fits) + 1]] <<- fit_case(...)
for (link in c("logit", "probit", "cloglog", "loglog")) {
  for (n in c(1, 7)) {
    add("wine", "judge", link, n)
    add("soup", "RESP", link, n)
  }
  add("wine", c("judge", "bottle"), link, columns = "contact")
  # From its own start, clmm stops far from the optimum under cloglog.
  start <- list(coef(clm(reformulate(fixed$soup, "y"), data = tables$soup, link = link)), c(0.4, 0.2))
  add("soup", c("RESP", "PRODID"), link, start = start)
}
# clmm fails on the other cases of this link.
add("wine", "judge", "cauchit")
add("wine", "judge", "cauchit", 7)
add("soup", "RESP", "cauchit")
for (cutpoints in c("equidistant", "symmetric")) {
  add("wine", "judge", cutpoints = cutpoints)
  add("soup", "RESP", cutpoints = cutpoints)
}
for (n in c(1, 7)) add("wine", "judge", n_quadrature = n, weighted = TRUE)
add("wine", c("judge", "bottle"), weighted = TRUE, columns = "contact")
add("soup", c("RESP", "PRODID"), weighted = TRUE)
add("wine", c("judge", "bottle"))  # the bottles' variance is zero
add("wine", "judge", columns = character())
add("soup", c("RESP", "RESP:PROD"))
add("soup", c("RESP", "RESP:DAY", "PRODID"))

one <- clmm(y ~ temp + contact + (1 | judge), data = tables$wine, control = control)
none <- clm(y ~ temp + contact, data = tables$wine)
# Only clmm2 profiles a standard deviation, and it interpolates between the profile's points.
older <- clmm2(y ~ temp + contact, random = judge, data = tables$wine, Hess = TRUE)
means <- function(...) as.data.frame(emmeans::emmeans(one, ...))
wine_details <- list(
  sd_interval = c(confint(profile(older, range = c(0.3, 3), nSteps = 60, trace = 0))),
  latent_means = means("temp")$emmean, latent_errors = means("temp")$SE,
  probability_means = means(~ y | temp, mode = "prob")$prob,
  probability_errors = means(~ y | temp, mode = "prob")$SE,
  effects = ranef(one)$judge[[1]], variances = condVar(one)$judge[[1]], fitted = fitted(one),
  against_fixed = anova(none, one)$LR.stat[2], drop1 = drop1(one, test = "Chisq")$LRT[-1])

versions <- sapply(c("base", "ordinal"), function(p) as.character(packageVersion(p)), simplify = FALSE)
write_json(list(versions = versions, fits = fits, wine = wine_details), "clmm.json",
           digits = I(9), auto_unbox = TRUE)
