# MuMIn's averages, for averaging.py.
#
# Usage: Rscript averaging.R call subset, in a folder with d.csv and new.csv. The call
# fits the full model to d. Each line of output is a kind of answer, a name and numbers.

suppressMessages({library(MuMIn); library(MASS)})
options(na.action = na.fail)
arguments <- commandArgs(trailingOnly = TRUE)
d <- read.csv("d.csv", stringsAsFactors = TRUE)
new <- read.csv("new.csv")
tight <- glm.control(epsilon = 1e-13, maxit = 200)
full <- eval(parse(text = sub("quasipoisson", "poisson", arguments[1])))

ranking <- list(rank = "AICc")
dispersion <- NULL
if (grepl("quasi", arguments[1])) {
  dispersion <- sum(residuals(full, "pearson")^2) / df.residual(full)
  ranking <- list(rank = "QAICc", chat = dispersion, ct.args = list(dispersion = dispersion))
}
options <- c(list(full), ranking)
if (arguments[2] != "TRUE") options$subset <- parse(text = arguments[2])
# An offset is in every model, and is not a term to choose.
offsets <- grep("^offset", getAllTerms(full), value = TRUE)
if (length(offsets)) options$fixed <- offsets
table <- suppressMessages(do.call(dredge, options))
models <- get.models(table, TRUE)
average <- model.avg(table)

show <- function(kind, values) {
  values <- as.matrix(values)
  for (i in seq_len(nrow(values))) {
    cat(kind, rownames(values)[i], sprintf("%.10g", values[i, ]), sep = "\t")
    cat("\n")
  }
}
coefficients <- summary(average)$coefmat.full[, 1:3]
names <- rownames(coefficients)
show("coefficients", cbind(
  coefficients,
  confint(average, full = TRUE)[names, ],
  confint(average, full = TRUE, level = 0.8)[names, ],
  coef(average)[names]
))
show("terms", c(sw(table))[setdiff(names(sw(table)), offsets)])

ranked <- cbind(table$delta, table$weight)
rownames(ranked) <- sapply(models, function(model) {
  paste(attr(terms(model), "term.labels"), collapse = " + ")
})
show("models", head(ranked, which(cumsum(table$weight) >= 0.99)[1]))

fitted <- do.call(model.avg, c(list(models), list(rank = ranking$rank),
  if (!is.null(dispersion)) list(rank.args = list(chat = dispersion))))
extra <- if (is.null(dispersion)) list() else list(dispersion = dispersion)
means <- do.call(predict, c(list(fitted, new, se.fit = TRUE, type = "response"), extra))
show("predictions", data.frame(means[1:2], row.names = letters[seq_len(nrow(new))]))
