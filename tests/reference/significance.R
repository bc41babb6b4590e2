# Stepwise searches by add1 and drop1, for tests/structures/test_significance.py.
# significance.py runs this, and supplies the data and cases.csv.
cases <- read.csv("cases.csv")
cat("case\tdirection\tmove\tp_value\n")
for (i in seq_len(nrow(cases))) with(cases[i, ], {
  d <- read.csv(paste0(case, ".csv"), stringsAsFactors = TRUE)
  d$w <- if (weights == "") 1 else d[[weights]]
  full <- as.formula(formula)
  offsets <- as.character(attr(terms(full), "variables"))[attr(terms(full), "offset") + 1]
  fit_of <- function(labels) {
    f <- reformulate(c("1", labels, offsets), full[[2]])
    if (family == "") return(lm(f, d, weights = w))
    link <- switch(family, gamma = Gamma(), "log gamma" = Gamma("log"), family)
    glm(f, link, d, weights = w, control = glm.control(1e-14, 200))
  }
  test <- if (family %in% c("binomial", "poisson")) "Chisq" else "F"
  p_values <- function(table) setNames(table[[ncol(table)]], rownames(table))[-1]
  every <- attr(terms(full), "term.labels")
  # R names an interaction by the order in which its variables entered.
  key <- function(labels) sapply(strsplit(labels, ":"), function(v) toString(sort(v)))
  named <- function(label) every[key(every) == key(label)]

  for (direction in c("forward", "backward", "both", "both from full")) {
    labels <- if (direction %in% c("forward", "both")) character() else every
    repeat {
      fit <- fit_of(labels)
      p <- NULL
      if (direction != "forward" && length(labels)) {
        p <- p_values(suppressWarnings(drop1(fit, test = test)))
        p <- if (max(p) > p_remove) p[which.max(p)]
        sign <- "-"
      }
      if (is.null(p) && direction != "backward" && length(labels) < length(every)) {
        p <- p_values(suppressWarnings(add1(fit, full, test = test)))
        p <- if (min(p) <= p_enter) p[which.min(p)]
        sign <- "+"
      }
      if (is.null(p)) break
      term <- named(names(p))
      labels <- if (sign == "+") c(labels, term) else setdiff(labels, term)
      cat(case, direction, paste(sign, term), sprintf("%.12g\n", p), sep = "\t")
    }
  }
})
