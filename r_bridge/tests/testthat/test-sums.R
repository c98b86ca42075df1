traits <- gv_model(cbind(y, x) ~ sex, records, A)
among <- data.frame(
  component = rep(c("genetic", "residual"), each = 3),
  trait = c("y", "y", "x"), with_trait = c("y", "x", "x"), estimate = c(1, 0.5, 1, 1, -0.2, 1)
)
of <- function(result, name, column, key = "trait") {
  result$breeding_values[[column]][result$breeding_values[[key]] == name]
}

test_that("an index is a named vector", {
  both <- gv_fit(traits, variances = among, index = c(y = 1, x = -2.5))
  expect_equal(of(both, "index", "prediction"), of(both, "y", "prediction") - 2.5 * of(both, "x", "prediction"))
  lr <- gv_validate(both, remove = year == 2022, index = c(x = 2))
  expect_equal(of(lr, "index", "partial"), 2 * of(lr, "x", "partial"))
  refuses(gv_fit(traits, index = c(1, 2)), "named vector")
})

test_that("a curve is summed over values, or with weights named by value", {
  curve <- gv_model(y ~ genetic(1 + x), records, A)
  known <- c(genetic = 1, "genetic:x" = 0.5, "cov(genetic, genetic:x)" = 0.1, residual = 1)
  step <- gv_fit(curve, variances = known, over = list(x = c("1" = 1, "-1" = -1)))
  slope <- of(step, "genetic:x", "prediction", "effect")
  expect_equal(of(step, "total over x", "prediction", "effect"), 2 * slope)
  lr <- gv_validate(step, remove = year == 2022, over = list(x = 0:2))
  expect_equal(lr$breeding_values$whole, 3 * of(step, "genetic", "prediction", "effect") + 3 * slope)
})

test_that("one trait is removed and the other kept", {
  blanked <- gv_fit(cbind(y, x) ~ sex, transform(records, y = ifelse(year == 2022, NA, y)), A, variances = among)
  lr <- gv_validate(traits, remove = year == 2022, remove_traits = "y", variances = among)
  expect_equal(of(lr, "y", "partial"), of(blanked, "y", "prediction"))
  held <- gv_holdout(traits, remove = year == 2022, remove_traits = "y", variances = among)$predictions
  expect_equal(held$breeding_value, unname(predict(blanked, ids = held$id)[, 1]))
})
