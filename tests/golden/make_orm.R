# Writes orm.json: means with intervals, and R-squared, from rms::orm. Run it in this folder.
suppressMessages(library(rms))
rows <- read.csv("table.csv")
rows$value <- rows$y^2
fit <- orm(value ~ a + b + c, rows, x = TRUE, y = TRUE, eps = 1e-10)
at <- data.frame(a = c(-1, 0, 1), b = 0.5, c = 1)
means <- Mean(fit)(predict(fit, at), X = predict(fit, at, type = "x"), conf.int = 0.95)
found <- list(
  estimate = as.numeric(means),
  lower = attr(means, "limits")$lower,
  upper = attr(means, "limits")$upper,
  nagelkerke = fit$stats[["R2"]],
  mcfadden = 1 - fit$deviance[2] / fit$deviance[1]
)
numbers <- sapply(found, function(each) toString(sprintf("%.10g", each)))
writeLines(sprintf("{%s}", toString(sprintf('"%s": [%s]', names(found), numbers))), "orm.json")
