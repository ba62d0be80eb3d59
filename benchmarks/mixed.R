# Times clmm. Arguments: a CSV file with the labels y; the formula's right side; the quadrature nodes.
arguments <- commandArgs(TRUE)
table <- read.csv(arguments[1])
formula <- reformulate(arguments[2], "y")
factors <- grep("^(y|id|g[0-9])$", names(table))
table[factors] <- lapply(table[factors], factor)
invisible(loadNamespace("ordinal"))

times <- c()
while (length(times) < 5 && sum(times) < 8) {
  start <- Sys.time()
  fit <- ordinal::clmm(formula, data = table, nAGQ = as.integer(arguments[3]))
  times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
}
cat(min(times), sprintf("%.6f", fit$logLik), "\n")
