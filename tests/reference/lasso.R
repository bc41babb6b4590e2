# glmnet's predictions for tests/structures/test_lasso.py. Run by lasso.py.
suppressMessages(library(glmnet))
glmnet.control(epsnr = 1e-15, mxitnr = 1000, fdev = 0, devmax = 1)
d <- read.csv("Hitters.csv")
x <- as.matrix(d[c("Hits", "Runs", "RBI", "Walks", "CAtBat", "CHits", "CHmRun", "CRuns",
                   "CRBI", "PutOuts", "Assists", "Errors")])
w <- d$Years
cases <- list(
  gaussian = list(y = d$Salary, offset = d$AtBat, family = "gaussian", top = 100),
  binomial = list(y = d$Salary > 425, offset = d$AtBat / 500, family = "binomial",
                  top = 0.05),
  poisson = list(y = d$HmRun, offset = log(d$AtBat), family = "poisson", top = 1),
  gamma = list(y = d$Salary, offset = log(d$AtBat), family = Gamma("log"), top = 0.1)
)
for (name in names(cases)) for (l1_ratio in c(1, 0.5)) {
  case <- cases[[name]]
  # glmnet's own gaussian code scales y first, which changes the ridge part.
  family <- if (name == "gaussian" && l1_ratio < 1) gaussian() else case$family
  fit <- glmnet(x, case$y, family, weights = w, offset = case$offset, alpha = l1_ratio,
                lambda = case$top * c(1, 0.1, 0.01), thresh = 1e-24, maxit = 1e8)
  means <- predict(fit, x[1:8, ], newoffset = case$offset[1:8], type = "response")
  cat(paste(name, l1_ratio), sprintf("%.12g", means), sep = "\t")
  cat("\n")
}
for (name in c("gaussian", "binomial")) {
  fit <- cv.glmnet(x, cases[[name]]$y, family = name, thresh = 1e-20, maxit = 1e8,
                   lambda = glmnet(x, cases[[name]]$y, name)$lambda,
                   foldid = seq_len(nrow(x)) %% 5 + 1)
  some <- c(1, 20, 40, 60, 80, 100)
  cat(paste(name, "grid"), sprintf("%.12g", fit$lambda[some]), sep = "\t")
  cat("\n")
  cat(paste(name, "cv"), sprintf("%.12g", fit$cvm[some]), sep = "\t")
  cat("\n")
}
