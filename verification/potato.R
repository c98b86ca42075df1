# Tetraploid potato: G against AGHmatrix, and the variances of total yield against rrBLUP.
#
#     Rscript verification/potato.R FOLDER
#
# FOLDER has data/DT_polyploid.RData of sommer 4.4.2, and R/Gmatrix.R and R/Mcheck.R of AGHmatrix (2.1.4 was used).
# Both packages are on GitHub, under cran/.

library(genoval)
folder <- commandArgs(TRUE)[1]
load(file.path(folder, "DT_polyploid.RData"))
for (file in c("Gmatrix.R", "Mcheck.R")) source(file.path(folder, file))

# Calls such as AAAG, as copies of one of the marker's letters.
copies <- apply(as.matrix(GT_polyploid), 2, function(calls) {
  nchar(gsub(substr(na.omit(calls)[1], 1, 1), "", calls))
})
rownames(copies) <- rownames(GT_polyploid)
records <- DT_polyploid[DT_polyploid$Name %in% rownames(copies), ]

G <- gv_grm(copies, ploidy = 4)
fit <- gv_fit(total_yield ~ 1, records, G, id = "Name")
print(fit)

invisible(capture.output(
  theirs <- Gmatrix(copies, ploidy = 4, ploidy.correction = TRUE, thresh.missing = 1, missingValue = NA)
))
recorded <- as.character(records$Name)
peer <- rrBLUP::mixed.solve(records$total_yield, K = theirs[recorded, recorded])
found <- rbind(genoval = fit$variances$estimate, rrBLUP = c(peer$Vu, peer$Ve))
colnames(found) <- fit$variances$component
cat("\nLargest difference from AGHmatrix's G:", max(abs(G - theirs)), "\n")
print(found, digits = 6)
stopifnot(max(abs(G - theirs)) < 1e-10, abs(found[1, ] / found[2, ] - 1) < 1e-4, round(found[1, ], 3) == c(1.213, 4.307))
