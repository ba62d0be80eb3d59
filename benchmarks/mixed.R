# Times clmm. Arguments: a CSV file with y, groups g0, g1, ... and features; the quadrature nodes.
arguments <- commandArgs(TRUE)
table <- read.csv(arguments[1])
groups <- grep("^g", names(table), value = TRUE)
formula <- reformulate(c(grep("^x", names(table), value = TRUE), sprintf("(1 | %s)", groups)), "y")
table[c("y", groups)] <- lapply(table[c("y", groups)], factor)
invisible(loadNamespace("ordinal"))

times <- c()
while (length(times) < 5 && sum(times) < 8) {
  start <- Sys.time()
  fit <- ordinal::clmm(formula, data = table, nAGQ = as.integer(arguments[2]))
  times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
}
cat(min(times), sprintf("%.6f", fit$logLik), "\n")
