# R's side of glm_sweep.py, which runs this in a folder with d.csv and jobs.json.
suppressMessages({library(MASS); library(jsonlite)})
options(warn = -1)
d <- read.csv("d.csv", stringsAsFactors = TRUE)
strict <- glm.control(epsilon = 1e-13, maxit = 100)
attempt <- function(value) tryCatch(value, error = function(e) NULL)

fit_in_r <- function(formula, family, ...) {
  formula <- as.formula(formula, env = globalenv())
  # step evaluates the call again, so the call must hold values and not local names.
  arguments <- list(formula, data = quote(d), weights = quote(w), ...)
  if (family == "negative_binomial") return(do.call("glm.nb", arguments))
  do.call("glm", c(arguments, list(family = str2lang(family), control = strict)))
}

# R's own deviance and likelihood at any coefficients, with no fitting.
judge <- function(job, params, alpha) {
  frame <- model.frame(as.formula(job$formula), d)
  exog <- model.matrix(as.formula(job$formula), d)
  offset <- if (is.null(model.offset(frame))) 0 else model.offset(frame)
  eta <- drop(exog[, names(params), drop = FALSE] %*% params) + offset
  y <- model.response(frame)
  if (job$family == "negative_binomial") {
    chances <- dnbinom(y, size = 1 / alpha, mu = exp(eta), log = TRUE)
    return(-2 * sum(d$w * chances))
  }
  family <- eval(str2lang(job$family))
  trials <- if (is.matrix(y)) rowSums(y) else 1
  if (is.matrix(y)) y <- y[, 1] / trials
  sum(family$dev.resids(y, family$linkinv(eta), d$w * trials))
}

describe <- function(fit, job) {
  params <- coef(fit)[!is.na(coef(fit))]
  alpha <- if (is.null(fit$theta)) 0 else 1 / fit$theta
  list(
    deviance = deviance(fit), aic = fit$aic, params = as.list(params),
    errors = as.list(sqrt(diag(vcov(fit, complete = FALSE)))),
    misfit = judge(job, params, alpha)
  )
}

restart <- function(job) {
  columns <- colnames(model.matrix(as.formula(job$formula), d))
  start <- unlist(job$params)[columns]
  if (job$family != "negative_binomial")
    return(fit_in_r(job$formula, job$family, start = start))
  # glm.nb cannot start at the Poisson limit, and loses digits of AIC on its way there.
  if (job$alpha == 0) {
    fit <- fit_in_r(job$formula, "poisson()", start = start)
    fit$aic <- fit$aic + 2
    return(fit)
  }
  fit_in_r(job$formula, job$family, start = start, init.theta = 1 / job$alpha)
}

answer_row <- function(job) {
  tight <- if (job$family == "negative_binomial")
    list(control = glm.control(epsilon = 1e-10, maxit = 40))
  fit <- attempt(do.call(fit_in_r, c(list(job$formula, job$family), tight)))
  list(
    own = attempt(describe(fit, job)),
    restarted = attempt(describe(restart(job), job)),
    misfit_at_ours = judge(job, unlist(job$params), job$alpha)
  )
}

# From its own start R can fail, or run away. A constant mean is a safer one.
careful_aic <- function(formula, family) {
  constant <- fit_in_r(
    sub("( \\+ x[0-9])+$", "", formula), sub("negative_binomial", "poisson()", family)
  )
  columns <- ncol(model.matrix(as.formula(formula), d))
  start <- c(coef(constant), rep(0, columns - 1))
  aic_under <- function(family) AIC(fit_in_r(formula, family, start = start))
  from_constant <- function() {
    if (family != "negative_binomial") return(aic_under(family))
    # glm.nb's search for theta can run away from any start, so profile it instead.
    at <- function(log_theta) aic_under(sprintf("negative.binomial(exp(%.17g))", log_theta))
    optimize(at, c(-8, 12))$objective + 2
  }
  min(Inf, attempt(AIC(fit_in_r(formula, family))), attempt(from_constant()))
}

score <- function(job, terms) {
  careful_aic(paste(c(job$base, terms), collapse = " + "), job$family)
}

# step ranks moves by an approximation to AIC. This refits every neighbour instead.
exact_walk <- function(job) {
  current <- job$terms
  repeat {
    toggled <- function(term) setdiff(union(current, term), intersect(current, term))
    moves <- lapply(job$terms, toggled)
    scores <- sapply(moves, score, job = job)
    if (min(scores) >= score(job, current) - 1e-7) return(I(current))
    current <- moves[[which.min(scores)]]
  }
}

answer_walk <- function(job) {
  walk <- if (job$family == "negative_binomial") stepAIC else step
  full <- attempt(fit_in_r(job$formula, job$family))
  end <- attempt(walk(full, scope = formula(full), direction = "both", trace = 0))
  ours <- unlist(job$ours)
  if (!is.null(end) && setequal(attr(terms(end), "term.labels"), ours))
    return(list(is_same = TRUE))
  exact <- exact_walk(job)
  list(
    is_same = FALSE, exact = exact, aic = score(job, exact), aic_of_ours = score(job, ours)
  )
}

jobs <- read_json("jobs.json", simplifyVector = TRUE, simplifyDataFrame = FALSE)
answers <- list(
  rows = lapply(jobs$rows, answer_row), walks = lapply(jobs$walks, answer_walk)
)
write_json(
  answers, "answers.json", auto_unbox = TRUE, digits = NA, null = "null", na = "null"
)
