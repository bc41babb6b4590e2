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
