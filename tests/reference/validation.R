# rms's validate and calibrate, for tests/studies/test_validation.py.
suppressMessages(library(rms))
set.seed(1)
B <- 1000

say <- function(name, values) cat(name, signif(values, 7), sep = "\t", fill = 1e6)
say_rows <- function(name, table, rows) {
  for (row in rows) {
    say(paste(name, row), table[row, c("index.orig", "index.corrected")])
  }
}
# With bw = TRUE, validate prints the whole elimination.
quietly <- function(code) {
  capture.output(result <- code)
  result
}

births <- read.csv("birthwt.csv")
births$race <- factor(births$race)
logistic <- lrm(
  low ~ age + lwt + race + smoke + ptl + ht + ui + ftv, births, x = TRUE, y = TRUE
)
rows <- c("Dxy", "B", "Intercept", "Slope")
say_rows("fixed", validate(logistic, B = B), rows)
# Like step, "individual" judges each term by itself. The default pools the dropped ones.
backward <- quietly(validate(logistic, B = B, bw = TRUE, type = "individual"))
say_rows("backward", backward, rows)

curve <- quietly(calibrate(logistic, B = B))
say("curve predicted", curve[, "predy"])
say("curve apparent", curve[, "calibrated.orig"])
say("curve corrected", curve[, "calibrated.corrected"])

hitters <- na.omit(read.csv("Hitters.csv", stringsAsFactors = TRUE))
linear <- ols(
  Salary ~ AtBat + Hits + HmRun + Walks + Years + CRuns + CWalks + League + Division +
    PutOuts + Errors,
  hitters, x = TRUE, y = TRUE
)
rows <- c("R-square", "MSE", "Intercept", "Slope")
say_rows("ols", validate(linear, B = B), rows)
backward <- quietly(validate(linear, B = B, bw = TRUE, type = "individual"))
say_rows("ols backward", backward, rows)
