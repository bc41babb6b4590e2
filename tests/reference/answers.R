# R's answers for the tests. make.py runs this in a folder that holds the data sets.
suppressMessages({library(leaps); library(MASS); library(boot); library(BMS); library(splines)})
say <- function(name, values) cat(name, sprintf("%.15g", values), "\n", sep = "\t")
words <- function(name, values) cat(name, values, "\n", sep = "\t")
load_set <- function(name) na.omit(read.csv(paste0(name, ".csv"), stringsAsFactors = TRUE))
auto <- load_set("Auto"); hitters <- load_set("Hitters"); crime <- load_set("UScrime")
birthwt <- load_set("birthwt"); insurance <- load_set("Insurance"); carseats <- load_set("Carseats")

for (method in c("exhaustive", "forward", "backward"))
  say(paste("hitters", method), summary(regsubsets(Salary ~ ., hitters, nvmax = 19, method = method))$rss)
say("hitters nbest 3", summary(regsubsets(Salary ~ ., hitters, nvmax = 6, nbest = 3))$rss)

new <- data.frame(horsepower = c(50, 98.5, 220), weight = c(1700, 3000, 5000), origin = 1:3, year = c(70, 76, 82))
for (d in c(1, 2, 5, 10)) {
  fit <- lm(mpg ~ poly(horsepower, d), auto)
  say(paste("poly params", d), coef(fit)); say(paste("poly predictions", d), predict(fit, new))
}
for (text in c(
  "mpg ~ poly(horsepower, weight, degree = 3)", "mpg ~ poly(horsepower, 3, raw = TRUE)",
  "mpg ~ ns(horsepower, df = 4)", "mpg ~ ns(horsepower, knots = c(80, 120), Boundary.knots = c(60, 200))",
  "mpg ~ bs(horsepower, df = 6)", "mpg ~ bs(horsepower, knots = c(80, 120), degree = 2)",
  "mpg ~ cut(weight, c(0, 2500, 3500, Inf))", "log(mpg) ~ sqrt(weight) + exp(-year / 50) + log(horsepower, 2)",
  "mpg ~ weight + offset(year / 2)", "mpg ~ (horsepower + weight + year)^2", "mpg ~ horsepower + I(horsepower^2)",
  "mpg ~ factor(origin) / weight", "mpg ~ I((weight > 3000) + (year > 75)) + I(year %% 3) + pmax(weight, 2000)")) {
  fit <- lm(as.formula(text), auto)
  say(paste("params:", text), coef(fit)); say(paste("predictions:", text), predict(fit, new))
}
say("cut fitted", fitted(lm(mpg ~ cut(weight, 4), auto))[1:30])
words("cut levels", levels(cut(auto$weight, 4)))

weighted <- lm(mpg ~ factor(origin) + horsepower + year, auto, weights = 1 / weight)
say("wls anova", anova(weighted)[["Sum Sq"]]); say("wls leverage", hatvalues(weighted)[1:5])
say("wls cooks", cooks.distance(weighted)[1:5]); say("wls aic bic", c(AIC(weighted), BIC(weighted)))

say("loo poly", sapply(1:5, function(d) cv.glm(auto, glm(mpg ~ poly(horsepower, d), data = auto))$delta[1]))
logistic <- glm(low ~ lwt + smoke + factor(race), binomial, birthwt, epsilon = 1e-14)
say("loo logistic", cv.glm(birthwt, logistic)$delta[1]); say("logistic params", coef(logistic))
counts <- glm(Claims ~ factor(District) + Age + offset(log(Holders)), poisson, insurance)
say("poisson", c(deviance(counts), AIC(counts), BIC(counts)))

step_path <- function(name, fit, ...) {
  result <- stepAIC(fit, trace = 0, ...)
  say(paste("step", name), result$anova[["Resid. Dev"]])
  words(paste("step terms", name), attr(terms(result), "term.labels"))
}
full <- lm(Salary ~ ., hitters)
step_path("both", full, scope = list(upper = formula(full), lower = ~1), direction = "both")
step_path("backward", full, direction = "backward")
step_path("forward", lm(Salary ~ 1, hitters), scope = formula(full), direction = "forward")
step_path("from null", lm(Salary ~ 1, hitters), scope = formula(full), direction = "both")
step_path("bic", full, scope = formula(full), direction = "both", k = log(nrow(hitters)))
pairs <- lm(Sales ~ (Price + Income + Advertising + ShelveLoc + US)^2, carseats)
step_path("interactions", pairs, scope = formula(pairs), direction = "both")
low <- glm(low ~ age + lwt + factor(race) + smoke + ptl + ht + ui + ftv, binomial, birthwt)
step_path("logistic", low, scope = formula(low), direction = "both")

for (prior in c("uniform", "random")) {
  averaged <- bms(crime[, c(16, 1:15)], g = "UIP", mprior = prior, mcmc = "enumerate", user.int = FALSE)
  say(paste("inclusion", prior), coef(averaged, order.by.pip = FALSE)[, "PIP"])
  say(paste("posterior means", prior), coef(averaged, order.by.pip = FALSE)[, "Post Mean"])
}

# Generalised linear models.
suppressMessages({library(MuMIn); library(brglm2); library(pscl); library(lme4)})
strict <- glm.control(epsilon = 1e-13, maxit = 200)
errors <- function(fit) sqrt(diag(vcov(fit)))
both <- function(fit) c(AIC(fit), BIC(fit))
labels_of <- function(fit) attr(terms(fit), "term.labels")
subsets <- function(terms) {
  sizes <- lapply(seq_along(terms), function(size) combn(terms, size, simplify = FALSE))
  c(list("1"), unlist(sizes, recursive = FALSE))
}

# From its own start, glm steps to a negative mean under the inverse link.
inverse_gamma <- function(formula, data) {
  start <- c(1 / mean(data[[all.vars(formula)[1]]]), 0 * seq_along(labels_of(formula)))
  suppressWarnings(glm(formula, Gamma, data, start = start, control = strict))
}
fit <- inverse_gamma(crim ~ rad + lstat + dis + medv, load_set("Boston"))
say("gamma Boston", c(deviance(fit), coef(fit)))
fit <- inverse_gamma(price ~ carat, load_set("diamonds"))
say("gamma diamonds", c(deviance(fit), coef(fit)))
salary <- function(terms)
  glm(reformulate(terms, "Salary"), Gamma("log"), hitters, control = strict)
tried <- subsets(c("Hits", "Years", "Walks", "PutOuts", "Errors", "HmRun", "CRuns"))
scores <- sapply(tried, function(terms) AIC(salary(terms)))
say("gamma Hitters aic", sort(scores))
words("gamma Hitters best", tried[[which.min(scores)]])
x <- 1:5; won <- c(2, 5, 9, 14, 17); trials <- c(20, 22, 19, 21, 20)
say("proportions aic", AIC(glm(cbind(won, trials - won) ~ x, binomial)))

# The negative binomial.
quine <- load_set("quine")
chemists <- load_set("bioChemists"); cars <- load_set("mtcars")
close <- glm.control(epsilon = 1e-11, maxit = 100)
say_nb <- function(name, fit) {
  say(paste("nb", name), c(1 / fit$theta, both(fit), deviance(fit)))
  say(paste("nb params", name), coef(fit)); say(paste("nb errors", name), errors(fit))
}
absences <- glm.nb(Days ~ Eth + Sex + Age + Lrn, quine, control = close)
say_nb("quine", absences)
say_nb("offset", glm.nb(Claims ~ District + offset(log(Holders)), insurance, control = close))
say_nb("weights", glm.nb(art ~ ment + phd, chemists, weights = kid5 + 1, control = close))
tried <- subsets(labels_of(absences))
fits <- lapply(tried, function(terms) glm.nb(reformulate(terms, "Days"), quine, control = close))
scores <- sapply(fits, AIC)
say("nb subsets aic", sort(scores))
say("nb subsets alpha", sapply(fits[order(scores)], function(fit) 1 / fit$theta))
words("nb subsets best", tried[[which.min(scores)]])
pairs <- glm.nb(Days ~ (Eth + Sex + Age + Lrn)^2, quine, control = close)
end <- stepAIC(pairs, scope = formula(pairs), trace = 0)
say("nb step", AIC(end)); words("nb step terms", labels_of(end))
say("nb underdispersed", AIC(suppressWarnings(glm.nb(gear ~ wt, cars))))
say("nb fixed alpha", sapply(c(0.05, 0.7, 5), function(alpha)
  AIC(glm(Days ~ Eth + Age, negative.binomial(1 / alpha), quine, control = strict))))

# Quasi-likelihood. MuMIn takes the ordinary fit, and a dispersion.
say_quasi <- function(name, formula, data) {
  # dredge evaluates the call again, so it must not hold local names.
  call <- bquote(glm(.(formula), .(name), .(substitute(data)), na.action = "na.fail"))
  ordinary <- eval(call, globalenv())
  quasi <- glm(formula, paste0("quasi", name), data, control = strict)
  say(paste("quasi errors", name), errors(quasi))
  say(paste("quasi p", name), coef(summary(quasi))[, 4])
  for (rank in c("QAIC", "QAICc")) {
    table <- suppressMessages(dredge(ordinary, rank = rank, chat = summary(quasi)$dispersion))
    key <- paste(name, tolower(rank))
    say(key, table[[match("delta", names(table)) - 1]])
    say(paste(key, "weights"), table$weight)
    terms <- lapply(get.models(table, TRUE), labels_of)
    words(paste(key, "terms"), sapply(terms, function(x) paste(c(1, sort(x)), collapse = "+")))
  }
}
say_quasi("poisson", Days ~ Eth + Sex + Age + Lrn, quine)
herds <- load_set("cbpp")
say_quasi("binomial", cbind(incidence, well) ~ period + herd + size, herds)

# Separation.
pbc <- load_set("pbc")
for (name in c("stage", "stage and site")) {
  terms <- c("age", "bili", "albumin", "protime", "sex", "trt", "factor(stage)")
  if (name == "stage and site") terms <- c(terms, "site")
  full <- suppressWarnings(glm(reformulate(terms, "dead"), binomial, pbc, control = strict))
  for (direction in c("both", "backward")) {
    end <- suppressWarnings(step(full, formula(full), direction = direction, trace = 0))
    say(paste("pbc", name, direction), AIC(end))
    words(paste("pbc terms", name, direction), labels_of(end))
  }
}
separable <- list(logit = binomial(), probit = binomial("probit"), poisson = poisson())
for (name in names(separable)) {
  family <- separable[[name]]
  firth <- function(data) glm(
    dead ~ factor(stage) + albumin, family, data, method = "brglmFit",
    type = "MPL_Jeffreys", epsilon = 1e-10, maxit = 500
  )
  limit <- suppressWarnings(glm(dead ~ factor(stage) + albumin, family, pbc, control = strict))
  say(paste("limit", name), c(deviance(limit), AIC(limit)))
  fit <- firth(pbc)
  say(paste("firth params", name), coef(fit)); say(paste("firth errors", name), errors(fit))
  say(paste("firth predictions", name), predict(fit, data.frame(stage = 1:4, albumin = 3), "response"))
  fold <- (seq_len(nrow(pbc)) - 1) %% 3
  say(paste("firth cv", name), mean(sapply(0:2, function(k) {
    held_out <- pbc[fold == k, ]
    mean((held_out$dead - predict(firth(pbc[fold != k, ]), held_out, "response"))^2)
  })))
}

# Fits that statsmodels makes with classes of their own.
articles <- art ~ fem + kid5 + ment
say("fits Poisson", both(glm(articles, poisson, chemists)))
say("fits nb2", both(glm.nb(articles, chemists)))
say("fits geometric", both(glm(articles, negative.binomial(1), chemists)))
say("fits zip", both(zeroinfl(art ~ fem + kid5 + ment | 1, chemists)))
say("fits zip by ment", both(zeroinfl(art ~ fem + kid5 + ment | ment, chemists)))
say("fits zinb by ment", both(zeroinfl(art ~ fem + kid5 + ment | ment, chemists, dist = "negbin")))
say("fits hurdle", both(hurdle(articles, chemists, zero.dist = "poisson")))
say("fits hurdle nb", both(hurdle(articles, chemists, dist = "negbin", zero.dist = "poisson")))
for (link in c("logit", "probit", "cloglog"))
  say(paste("fits", link), both(glm(low ~ lwt + factor(race), binomial(link), birthwt)))
visits <- factor(pmin(ftv, 2)) ~ age + factor(race)
say("fits multinomial", both(nnet::multinom(visits, birthwt, trace = FALSE, reltol = 1e-12)))
say("fits ordered", both(polr(visits, birthwt, method = "probit")))
sleep <- load_set("sleepstudy")
for (reml in c(FALSE, TRUE)) {
  mixed <- function(formula) both(lmer(formula, sleep, REML = reml))
  method <- if (reml) "reml" else "ml"
  say(paste("fits intercepts", method), mixed(Reaction ~ Days + (1 | Subject)))
  say(paste("fits slopes", method), mixed(Reaction ~ Days + (Days | Subject)))
  say(paste("fits independent", method), mixed(Reaction ~ Days + (Days || Subject)))
}
say("fits ols", both(lm(Reaction ~ Days, sleep)))
say("fits gamma", both(glm(Reaction ~ Days, Gamma("log"), sleep, control = strict)))
correlation <- nlme::corAR1(0.5, fixed = TRUE)
say("fits gls", both(nlme::gls(Reaction ~ Days, sleep, correlation, method = "ML")))
