test_that("G is VanRaden's, as an ordinary matrix", {
  p <- colMeans(herd$M) / 2
  expect_equal(bare(G), tcrossprod(sweep(herd$M, 2, 2 * p)) / sum(2 * p * (1 - p)))
  expect_identical(class(G), c("matrix", "array"))
  expect_true(isSymmetric(G))
  expect_equal(bare(gv_grm(herd$M, method = "standardized")), tcrossprod(scale(herd$M)) / 60)
  expect_equal(bare(gv_grm(as.data.frame(herd$M))), bare(G))
  expect_equal(gv_grm(herd$M, dense = FALSE)[1:3, c("5", "2")], G[1:3, c("5", "2")])
})

test_that("G keeps its recipe until its numbers or names change", {
  name <- function(K) gv_fit(y ~ sex, records, K, variances = given)$variances$model[1]
  forget()
  expect_identical(name(G), "genomic")
  changed <- G
  changed[50, 50] <- G[50, 50] + 1e-6
  expect_identical(name(changed), "matrix")
  expect_equal(predictions(records, 2 * G), blup(records, 2 * G))
  relabelled <- `dimnames<-`(G, lapply(dimnames(G), rev))
  expect_equal(predictions(records, relabelled), blup(records, relabelled))
})

test_that("A is formed only in the part asked for", {
  small <- gv_pedigree(data.frame(id = c("c", "d"), sire = "a", dam = c("b", "c")))
  expect_equal(small["d", ], c(c = 0.75, d = 1.25, a = 0.75, b = 0.25))
  expect_equal(small[-1, 2, drop = FALSE], as.matrix(small)[-1, 2, drop = FALSE])
  refuses(small["e", "a"], "no individual 'e'")
  expect_output(print(small), "pedigree relationship of 4")
  expect_output(str(small), "table")
  expect_equal(predictions(records, A), blup(records, as.matrix(A)))

  large <- gv_pedigree(data.frame(id = 1:50000, sire = 1:50000 %/% 2, dam = 0))
  expect_lt(object.size(large), 2e7)
  expect_equal(large["50000", "25000"], 0.5)
})

test_that("single-step keeps A for those unrelated to the genotyped", {
  pedigree <- rbind(herd$pedigree, data.frame(id = 500:501, sire = c(NA, 500), dam = NA, generation = 0))
  H <- gv_single_step(pedigree, gv_grm(herd$M[81:120, ]))
  expect_identical(dim(H), c(122L, 122L))
  expect_equal(H["500", "501"], 0.5)
  expect_equal(predictions(records, H), blup(records, as.matrix(H)))
})

test_that("Matrix objects are relationships, or their inverses", {
  skip_if_not_installed("Matrix")
  dense <- as.matrix(A)
  expected <- blup(records, dense)
  expect_equal(predictions(records, Matrix::Matrix(dense, sparse = TRUE)), expected)
  expect_equal(predictions(records, Matrix::Matrix(dense, sparse = FALSE)), expected)
  inverse <- gv_relationship(Matrix::Matrix(zapsmall(solve(dense), 10), sparse = TRUE), inverse = TRUE)
  forget()
  expect_equal(predictions(records, inverse), expected)
  expect_equal(bare(gv_grm(Matrix::Matrix(herd$M, sparse = TRUE))), bare(G))
})

test_that("a qgg Glist and GRMlist are read from their files", {
  stem <- tempfile()
  codes <- matrix(c(3, 2, 0)[herd$M + 1], nrow = 4)
  writeBin(as.raw(c(0x6c, 0x1b, 1, colSums(codes * 4^(0:3)))), paste0(stem, ".bed"))
  writeLines(paste("1", colnames(herd$M), 0, 1:60, "A", "C"), paste0(stem, ".bim"))
  writeLines(paste(rownames(G), rownames(G), 0, 0, 0, -9), paste0(stem, ".fam"))
  expect_equal(as.matrix(gv_read_genotypes(paste0(stem, ".bed"))), herd$M)
  Glist <- list(bedfiles = paste0(stem, ".bed"), ids = rownames(G), rsids = list(colnames(herd$M)[1:50]))
  expect_equal(bare(gv_grm(Glist)), bare(gv_grm(herd$M[, 1:50])))
  Glist$study_ids <- rownames(G)[1:30]
  expect_equal(bare(gv_grm(Glist)), bare(gv_grm(herd$M[1:30, 1:50])))

  writeBin(c(G), stem, endian = "little")
  GRMlist <- list(fnG = stem, idsG = rownames(G), n = 120)
  expect_equal(predictions(records, GRMlist), blup(records, G))
  from_disk <- gv_greml(y = setNames(records$y, records$id), X = model.matrix(~sex, records), GRMlist = GRMlist)
  expect_equal(from_disk$theta, c(G1 = fit$variances$estimate[1], E = fit$variances$estimate[2]), tolerance = 1e-5)
  expect_named(from_disk$g, as.character(records$id))
})

test_that("files are written and read", {
  path <- tempfile(fileext = ".npy")
  gv_write_relationship(G, path)
  expect_equal(as.matrix(gv_read_relationship(path)), bare(G))
  path <- tempfile(fileext = ".csv")
  writeLines(c("id;sire;dam;w", "007;0;0;1,5", "7;007;;"), path)
  expect_identical(gv_read_table(path)[c("id", "w")], data.frame(id = c("007", "7"), w = c(1.5, NA)))
  expect_equal(gv_pedigree(gv_read_pedigree(path))["7", "007"], 0.5)
  expect_identical(gv_read_ids(path), c("007", "7"))
})

test_that("a simulated population is ready to use", {
  simulated <- gv_simulate(individuals = 50, markers = 20, seed = 3)
  expect_identical(simulated$phenotypes, gv_simulate(individuals = 50, markers = 20, seed = 3)$phenotypes)
  expect_true(all(simulated$phenotypes$id %in% rownames(gv_pedigree(simulated$pedigree))))
})

test_that("a matrix with the attribute INVERSE is an inverse", {
  ids <- c("a", "b", "c")
  inverse <- matrix(c(2, -1, 0, -1, 2, 0, 0, 0, 4), 3, dimnames = list(ids, ids))
  triplets <- cbind(Row = c(1, 2, 2, 3), Col = c(1, 1, 2, 3), Value = c(2, -1, 2, 4))
  forms <- list(
    inverse, as.data.frame(inverse), Matrix::Matrix(inverse, sparse = TRUE),
    structure(triplets, rowNames = ids, class = c("ginv", "matrix")), structure(as.data.frame(triplets), rowNames = ids)
  )
  predictions <- function(K) {
    fit <- gv_fit(y ~ 1, data.frame(id = ids, y = c(1, 2.5, 4)), K, variances = c(genetic = 1, residual = 1))
    fit$breeding_values$prediction
  }
  for (form in forms) {
    expect_equal(predictions(`attr<-`(form, "INVERSE", TRUE)), predictions(solve(inverse)))
    expect_equal(predictions(`attr<-`(form, "INVERSE", FALSE)), predictions(inverse))
  }
})

test_that("tetraploids come from a matrix or a file, and are scored", {
  M <- herd$M + herd$M[, 60:1]
  Z <- scale(M, scale = FALSE)
  path <- tempfile(fileext = ".csv")
  write.csv(data.frame(id = rownames(M), M), path, row.names = FALSE)
  for (G4 in list(gv_grm(M, ploidy = 4), gv_grm(path, ploidy = 4))) {
    expect_equal(bare(G4), tcrossprod(Z) / sum(colMeans(M) * (1 - colMeans(M) / 4)))
  }
  fit4 <- gv_fit(y ~ sex, records, G4)
  forget()
  expect_equal(gv_score(fit4, M[1:5, ])$scores$prediction, unname(predict(fit4)[1:5]), tolerance = 1e-6)
  refuses(gv_grm(M), "ploidy")
})
