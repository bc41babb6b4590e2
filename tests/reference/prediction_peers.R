# Held-out predictions of R's peers, for prediction_peers.py.
#
# Usage: Rscript prediction_peers.R kind, in a folder with data.csv, which has the
# predictors, y and fold. It writes predictions.csv, with a column for each peer.

fit_linear <- function(train, family) {
  fit <- glm(y ~ ., family, train)
  function(test) predict(fit, test, type = "response")
}

fit_lasso <- function(train, family) {
  columns <- function(rows) model.matrix(y ~ ., rows)[, -1]
  fit <- glmnet::cv.glmnet(columns(train), train$y, family = family)
  function(test) predict(fit, columns(test), s = "lambda.min", type = "response")
}

fit_additive <- function(train, family) {
  predictors <- train[names(train) != "y"]
  is_smooth <- sapply(predictors, function(x) is.numeric(x) && length(unique(x)) >= 10)
  # mgcv needs more rows than coefficients, so a small sample gets fewer knots.
  knots <- max(3, min(8, round(nrow(train) / ncol(train))))
  n_linear <- ncol(model.matrix(y ~ ., train))
  n_params <- n_linear + sum(is_smooth) * (knots - 2)
  if (!any(is_smooth) || n_params > nrow(train)) {
    return(fit_linear(train, family))
  }
  smooths <- sprintf("s(%s, k = %d, bs = 'cr')", names(predictors), knots)
  formula <- reformulate(ifelse(is_smooth, smooths, names(predictors)), "y")
  # A logistic fit is many times faster on discretised columns.
  is_binary <- family == "binomial"
  fit <- mgcv::bam(formula, family, train, select = TRUE, discrete = is_binary)
  function(test) predict(fit, test, type = "response", discrete = FALSE)
}

fit_curve <- function(train, family) {
  knots <- min(10, length(unique(train$x)) - 1)
  fit <- mgcv::gam(y ~ s(x, k = knots), family, train, method = "REML")
  function(test) predict(fit, test, type = "response")
}

fit_earth <- function(train, family) {
  link <- if (family != "gaussian") list(family = family)
  fit <- earth::earth(y ~ ., train, glm = link)
  function(test) predict(fit, test, type = "response")
}

held_out <- function(fit, data, family) {
  set.seed(0)
  rows <- data[names(data) != "fold"]
  predictions <- numeric(nrow(data))
  for (fold in unique(data$fold)) {
    is_test <- data$fold == fold
    predictor <- fit(rows[!is_test, ], family)
    predictions[is_test] <- predictor(rows[is_test, ])
  }
  predictions
}

main <- function(kind) {
  data <- read.csv("data.csv", stringsAsFactors = TRUE)
  family <- if (kind == "binary") "binomial" else "gaussian"
  peers <- if (kind == "curve") {
    list(gam = fit_curve)
  } else {
    list(lm = fit_linear, lasso = fit_lasso, gam = fit_additive, earth = fit_earth)
  }
  # Separation and aliased columns draw warnings. The error shows what they cost.
  predictions <- suppressWarnings(sapply(peers, held_out, data, family))
  write.csv(predictions, "predictions.csv", row.names = FALSE)
}

if (sys.nframe() == 0) main(commandArgs(trailingOnly = TRUE))
