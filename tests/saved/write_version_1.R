# How release 0.1.0 (9a4f6ac) wrote version-1.rds, from the fits that write_version_1.py saved.
library(genoval)
paths <- list.files(pattern = "^version-1-.*[.]genoval$")
fits <- lapply(setNames(paths, sub("^version-1-(.*)[.]genoval$", "\\1", paths)), gv_load)
validation <- gv_validate(fits$kernels, remove = generation == 2)
saveRDS(list(fits = fits, model = fits$maternal$model, validation = validation), "version-1.rds", compress = "xz")
