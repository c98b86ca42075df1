# Real trials, each fitted by one formula, against other programs' figures.
#
#   Rscript verification/structures.R FOLDER [REPORTS]
#
# FOLDER has DT_example, DT_technow and DT_cornhybrids (.RData) from the data folder of GitHub's cran/sommer, version
# 4.3.7, and milk and pedCows (.rda) from that of cran/pedigreemm. The wheat comes with BGLR.
library(genoval)
given <- commandArgs(TRUE)
for (file in list.files(given[1], "^(DT_(example|technow|cornhybrids)|milk|pedCows)\\.", full.names = TRUE)) load(file)
data(wheat, package = "BGLR")

failed <- FALSE
check <- function(job, ours, theirs, digits, result = NULL) {
  agrees <- all(abs(ours - theirs) <= pmax(0.5 * 10^-digits, 0.001 * abs(theirs)))
  cat(sprintf("%s: %s\n  genoval %s\n  theirs  %s\n", job, if (agrees) "agrees" else "DIFFERS", toString(signif(ours, 6)), toString(theirs)))
  failed <<- failed || !agrees
  if (!is.null(result) && !is.na(given[2])) gv_write(result, file.path(given[2], make.names(job)))
}
variances <- function(fit) with(fit$variances, estimate[!startsWith(component, "cov(")])

fit <- gv_fit(Yield ~ Env + genetic(0 + Env) + residual(Env), DT_example, A_example, id = Name)
check("Potato in three environments, sommer", variances(fit)[1:3], c(15.665, 4.530, 8.597), 3, fit)

pools <- list(dents = gv_grm(2 * Md_technow), flints = gv_grm(2 * Mf_technow))
fit <- gv_fit(GY ~ genetic(1 | dent) + genetic(1 | flint), DT_technow, pools)
check("Maize hybrids, gaston", variances(fit), c(16.8, 10.9, 17.8), 1, fit)

fit <- gv_fit(GY ~ genetic(1 | dent) + genetic(1 | flint) + genetic(1 | dent:flint), DT_technow, pools)
kernels <- Map(function(G, ids) as.matrix(G)[ids, ids], pools, lapply(DT_technow[c("dent", "flint")], as.character))
peer <- gaston::lmm.aireml(DT_technow$GY, K = c(kernels, list(Reduce(`*`, kernels))), verbose = FALSE)
check("Maize hybrids with their interaction, gaston", variances(fit), signif(c(peer$tau, peer$sigma2), 6), 4, fit)

fit <- gv_fit(Yield ~ factor(Location) + (1 | GCA1) + (1 | GCA2) + (1 | GCA1:GCA2), DT_cornhybrids)
check("Unrelated maize parents, lme4", variances(fit), c(0, 7.29, 187.7, 221.1), c(2, 2, 1, 1))

parts <- attributes(pedCows)
cows <- data.frame(id = parts$label, sire = parts$label[parts$sire], dam = parts$label[parts$dam])
A <- gv_pedigree(cows, inbreeding = FALSE)
fit <- gv_fit(I(milk / 1000) ~ factor(herd) + factor(lact) + log(dim) + (1 | id), milk, A)
check("Holsteins, AIREMLF90", variances(fit), c(1.3258, 4.0020, 9.5375), 4)

lines <- rownames(wheat.Y)
G <- gv_grm(structure(2 * wheat.X, dimnames = list(lines, colnames(wheat.X))))
first <- data.frame(id = lines, y = wheat.Y[, 1], fold = wheat.sets)
crossed <- gv_cv(gv_model(y ~ 1, first, as.matrix(G)), folds = "fold")
check("Wheat in environment 1, rrBLUP", with(crossed$predictions, cor(observed, prediction)), 0.5027, 4)

long <- data.frame(id = lines, env = rep(paste0("E", colnames(wheat.Y)), each = length(lines)), y = c(wheat.Y))
fit <- gv_fit(y ~ env + genetic(1) + genetic(1 | id:env), long, G)
main <- as.matrix(G)[long$id, long$id]
peer <- gaston::lmm.aireml(long$y, model.matrix(~env, long), list(main, main * outer(long$env, long$env, "==")), verbose = FALSE)
check("Wheat in four environments, gaston", variances(fit), signif(c(peer$tau, peer$sigma2), 6), 4, fit)

quit(status = failed)
