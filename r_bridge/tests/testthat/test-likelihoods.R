test_that("fits are compared by name, also after a restart", {
  years <- gv_fit(y ~ sex + (1 | year), records, G)
  forget()
  found <- gv_compare_fits(fit, larger = years)
  expect_equal(unlist(found$likelihood_ratios[c("model", "against")]), c(model = "larger", against = "fit"))
  expect_equal(found$likelihoods$aic[1], 8 - 2 * fit$convergence$log_likelihood)
  expect_output(print(gv_compare_fits(list(fit, years))), "likelihood_ratios.*p_value")
  refuses(gv_compare_fits(fit, gv_fit(y ~ x, records, G)), "different fixed effects")
})
