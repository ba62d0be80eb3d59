# Imputes a table with mice's defaults, fits polr to each imputation, and pools the fits.
# Arguments: a CSV file whose column y holds ranks, and the formula's right side.
suppressMessages(library(mice))
arguments <- commandArgs(trailingOnly = TRUE)
rows <- read.csv(arguments[1], stringsAsFactors = TRUE, na.strings = "")
rows$y <- ordered(rows$y)
formula <- as.formula(paste("y ~", arguments[2]))
seconds <- system.time({
  tables <- complete(mice(rows, m = 20, seed = 1, printFlag = FALSE), "all")
  pooled <- pool(as.mira(lapply(tables, function(each) MASS::polr(formula, each, Hess = TRUE))))$pooled
})[["elapsed"]]
write.csv(with(pooled, data.frame(term, estimate, error = sqrt(t), fmi, seconds)), row.names = FALSE)
