# Times R's fits on a binary table. Arguments: path, rows, features, then the peers.
arguments <- commandArgs(TRUE)
n <- as.integer(arguments[2]); d <- as.integer(arguments[3])
table <- matrix(readBin(arguments[1], "double", n * (d + 1)), n)
X <- table[, 1:d]; y <- table[, d + 1]

peers <- list(
  clm = list(package = "ordinal", fit = function() ordinal::clm(factor(y) ~ X)$logLik),
  orm = list(package = "rms", fit = function() -tail(rms::orm.fit(X, y)$deviance, 1) / 2))

for (name in arguments[-(1:3)]) {
  if (!suppressMessages(requireNamespace(peers[[name]]$package, quietly = TRUE))) {
    message("R lacks the package ", peers[[name]]$package, ", so ", name, " is left out.")
    next
  }
  times <- c()
  while (length(times) < 50 && sum(times) < 5) {
    start <- Sys.time()
    value <- peers[[name]]$fit()
    times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
  }
  cat(sprintf("%s %.6f %.6f\n", name, min(times), value))
}
