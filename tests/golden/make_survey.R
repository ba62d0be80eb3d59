# Writes survey.json: svyolr's results on the part of NHANES 2009-10 that comes with survey.
# Run in this folder: Rscript make_survey.R   (needs survey and jsonlite)
suppressMessages({library(survey); library(jsonlite)})
data(nhanes)
# Rows that are alike within a sampling unit can be merged, which keeps the stored table small.
cells <- aggregate(WTMEC2YR ~ agecat + race + RIAGENDR + SDMVPSU + SDMVSTRA, nhanes, sum)
design <- function(id, data = nhanes) svydesign(id = id, strata = ~SDMVSTRA, weights = ~WTMEC2YR, nest = TRUE, data = data)
fit_case <- function(design) {
  fit <- svyolr(agecat ~ factor(race) + RIAGENDR, design, control = list(reltol = 1e-14))
  order <- c(5:7, 1:4)  # the cutpoints first
  list(estimates = unname(coef(fit)[order]), covariance = unname(vcov(fit)[order, order]), df = degf(design))
}
cases <- list(
  units = fit_case(design(~SDMVPSU)),
  rows = fit_case(design(~1, cells)),
  subpopulation = fit_case(subset(design(~SDMVPSU), SDMVSTRA > 78 | SDMVPSU == 1)))
write_json(c(list(version = as.character(packageVersion("survey")), cells = as.list(cells)), cases), "survey.json",
           digits = I(10), auto_unbox = TRUE)
