# mgcv's REML fit of given columns and penalties, for splines.py.
#
# Usage: Rscript splines.R fitter family, in a folder with columns.csv, groups.csv and
# rows.csv. It prints each column's degrees of freedom, then each row's linear predictor,
# and then its standard error.

suppressMessages(library(mgcv))
arguments <- commandArgs(trailingOnly = TRUE)
Z <- as.matrix(read.csv("columns.csv"))
groups <- read.csv("groups.csv")$group
rows <- read.csv("rows.csv")
penalties <- lapply(seq_len(max(groups)), function(group) diag(1 * (groups == group)))

fit <- get(arguments[1])(
  y ~ 0 + Z + offset(shift),
  family = eval(parse(text = arguments[2])),
  data = c(rows, list(Z = Z)),
  weights = weight,
  paraPen = list(Z = penalties),
  method = if (arguments[1] == "gam") "REML" else "fREML"
)
cat(sprintf("%.8g", c(fit$edf, Z %*% coef(fit), sqrt(rowSums((Z %*% fit$Vp) * Z)))))
