test_that("held-out predictions are those of a fit and a G from the training part", {
  result <- gv_holdout(fit, remove = year == 2022)
  training <- records[records$year < 2022, ]
  held <- records[records$year == 2022, ]
  trained <- gv_fit(y ~ sex, training, gv_grm(herd$M, reference = training$id))
  predicted <- drop(model.matrix(~sex, held) %*% coef(trained)) + predict(trained, ids = held$id)
  expect_equal(coef(result)[["genomic:rmse"]], sqrt(mean((held$y - predicted)^2)), tolerance = 1e-5)
  expect_identical(rownames(confint(result)), names(coef(result)))
  expect_output(print(result), "baseline")
})

test_that("folds are a count, a column or labels", {
  by_family <- gv_cv(gv_model(y ~ sex, records, A), folds = 2, by = sire, variances = given)
  expect_identical(by_family$relatedness$shared_sires, c(0L, 0L))
  by_column <- gv_cv(fit, folds = "year", variances = given)
  expect_equal(coef(gv_cv(fit, folds = records$year, variances = given)), coef(by_column))
  pdf(NULL)
  on.exit(dev.off())
  expect_invisible(plot(by_column))
})

test_that("a new environment's ranking is judged", {
  trial <- rbind(transform(records, site = "north"), transform(records, site = "south", y = y + x + 5))
  result <- gv_cv(gv_model(y ~ site, trial, bare(G)), scheme = "CV0", environment = site, variances = given)
  north <- predict(gv_fit(y ~ 1, records, bare(G), variances = given), ids = records$id)
  expect_equal(coef(result)[["south:correlation"]], cor(north, records$y + records$x), tolerance = 1e-6)
  expect_identical(rownames(confint(result)), names(coef(result)))
  expect_output(print(result), "south")
  pdf(NULL)
  on.exit(dev.off())
  expect_invisible(plot(result))
  refuses(gv_cv(fit, scheme = "CV2"), "column of environments")
})
