# glmnet's side of run.py. Prints the first and the median warm time, and writes the path.
args <- commandArgs(trailingOnly = TRUE)
folder <- args[1]; task <- args[2]; alpha <- as.numeric(args[3])
control <- if (args[4] == "True") list(thresh = 1e-16, maxit = 1e8) else list()
suppressMessages(library(glmnet))
parallel <- requireNamespace("doMC", quietly = TRUE)
if (parallel) doMC::registerDoMC(parallel::detectCores())

load_doubles <- function(name) {
  file <- file.path(folder, name)
  readBin(file, "double", file.size(file) / 8)
}
y <- load_doubles("y"); X <- matrix(load_doubles("X"), nrow = length(y), byrow = TRUE)
lambda <- load_doubles("lams"); foldid <- load_doubles("folds") + 1

path <- function() glmnet(X, y, alpha = alpha, lambda = lambda, control = control)
cv <- function(parallel) function() {
  cv.glmnet(X, y, alpha = alpha, lambda = lambda, foldid = foldid, parallel = parallel,
            control = control)$glmnet.fit
}
bootstrap <- function() {
  weights <- matrix(load_doubles("weights"), nrow = length(y))
  one <- function(i) glmnet(X, y, weights = weights[, i], lambda = lambda, control = control)
  lapply(seq_len(ncol(weights)), one)[[1]]
}
measure <- function(call) {
  times <- c()
  while (length(times) < 2 || (sum(times[-1]) < as.numeric(args[5]) && length(times) < 200)) {
    start <- Sys.time()
    fit <<- call()
    times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
  }
  c(times[1], median(times[-1]))
}
times <- measure(switch(task, path = path, bootstrap = bootstrap, cv = cv(parallel)))
if (task == "cv" && parallel && times[2] < 1) {  # forking can cost more than it saves
  times <- pmin(times, measure(cv(FALSE)))
}
writeBin(as.vector(as.matrix(fit$beta)), file.path(folder, "coef"))
cat(sprintf('{"first": %g, "warm": %g}\n', times[1], times[2]))
