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
parts <- lapply(split(seq_along(groups), paste0("Z", groups)), function(j) Z[, j, drop = FALSE])
penalties <- lapply(parts[-1], function(part) list(diag(ncol(part))))

fit <- get(arguments[1])(
  reformulate(c("0", names(parts), "offset(shift)"), "y"),
  family = eval(parse(text = arguments[2])),
  data = c(rows, parts),
  weights = weight,
  paraPen = penalties,
  method = if (arguments[1] == "gam") "REML" else "fREML"
)
cat(sprintf("%.8g", c(fit$edf, Z %*% coef(fit), sqrt(rowSums((Z %*% fit$Vp) * Z)))))
