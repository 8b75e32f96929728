# R's side of run.py. Prints the first and the median warm time, and writes the path if it has one.
args <- commandArgs(trailingOnly = TRUE)
folder <- args[1]; peer <- args[2]; task <- args[3]; alpha <- as.numeric(args[4])
tight <- args[5] == "True"; seconds <- as.numeric(args[6])
suppressMessages(library(peer, character.only = TRUE))
family <- if (task %in% c("binomial", "poisson", "multinomial", "cox")) task else "gaussian"
if (family != "gaussian") task <- "cv"
parallel <- task == "cv" && requireNamespace("doMC", quietly = TRUE)
if (parallel) doMC::registerDoMC(parallel::detectCores())

load_doubles <- function(name) {
  file <- file.path(folder, name)
  readBin(file, "double", file.size(file) / 8)
}
y <- load_doubles("y"); lambda <- load_doubles("lams"); foldid <- load_doubles("folds") + 1
X <- matrix(load_doubles("X"), nrow = length(foldid), byrow = TRUE)
if (family == "cox") y <- survival::Surv(y[c(TRUE, FALSE)], y[c(FALSE, TRUE)])
control <- if (tight) list(thresh = 1e-16, maxit = 1e8) else list()

cv <- function(parallel) function() {
  fit <- cv.glmnet(X, y, family = family, alpha = alpha, lambda = lambda, foldid = foldid,
                   parallel = parallel, control = control)$glmnet.fit
  switch(family, gaussian = fit$beta, cox = rbind(0, fit$beta),
         multinomial = do.call(cbind, coef(fit)), coef(fit))
}
calls <- list(
  path = function() glmnet(X, y, alpha = alpha, lambda = lambda, control = control)$beta,
  cv = cv(parallel),
  bootstrap = function() {
    weights <- matrix(load_doubles("weights"), nrow = length(y))
    one <- function(i) glmnet(X, y, weights = weights[, i], lambda = lambda, control = control)
    lapply(seq_len(ncol(weights)), one)[[1]]$beta
  },
  mcp = function() {  # with its default max.iter, it would end the path early
    ncvreg(X, y, lambda = lambda, eps = if (tight) 1e-6 else 1e-4, max.iter = 1e8, convex = FALSE,
           returnX = FALSE)$beta[-1, ]
  },
  lars = function() { lars(X, y, use.Gram = ncol(X) <= nrow(X)); NULL },
  stepwise = function() { step(lm(y ~ ., data.frame(X, y)), direction = "both", trace = 0); NULL },
  subsets = function() { regsubsets(X, y, nvmax = ncol(X), really.big = TRUE); NULL }
)
measure <- function(call) {
  times <- c()
  while (length(times) < 2 || (sum(times[-1]) < seconds && length(times) < 200)) {
    start <- Sys.time()
    found <<- call()
    times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
    if (length(times) == 1 && times > 10) times <- c(times, times)  # once is enough
  }
  c(times[1], median(times[-1]))
}
times <- measure(calls[[task]])
if (parallel && times[2] < 1) {  # forking can cost more than it saves
  times <- pmin(times, measure(cv(FALSE)))
}
writeBin(if (is.null(found)) double() else as.vector(as.matrix(found)), file.path(folder, "coef"))
cat(sprintf('{"first": %g, "warm": %g}\n', times[1], times[2]))
