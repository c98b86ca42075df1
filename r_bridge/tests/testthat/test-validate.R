lr <- gv_validate(fit, remove = year == 2022)
young <- records$id[records$year == 2022]
focal_ids <- function(result) sort(as.integer(result$breeding_values$id[result$breeding_values$focal]))

test_that("the statistics are those of the two fits", {
  partial <- gv_fit(y ~ sex, records[records$year < 2022, ], G, variances = fit$variances)
  p <- predict(partial, ids = young)
  w <- predict(fit, ids = young)
  expect_equal(coef(lr)[1:3], c(bias = mean(p - w), dispersion = cov(p, w) / var(p), ratio_of_accuracies = cor(p, w)))
  expect_equal(unname(confint(lr)), cbind(lr$statistics$lower, lr$statistics$upper))
  expect_identical(as.data.frame(lr), lr$statistics)
})

test_that("R evaluates a rule, however it is passed", {
  last <- 2022
  through <- function(rule) gv_validate(fit, remove = {{ rule }})
  results <- list(
    gv_validate(fit, remove = year %in% last), gv_validate(fit, remove = records$year == last),
    gv_validate(fit, remove = ~ year == max(year)), through(year > last - 1),
    gv_validate(fit, time = year, cutoff = last)
  )
  for (result in results) expect_equal(result$statistics, lr$statistics)
  dated <- transform(records, born = as.Date(paste0(year, "-03-01")))
  model <- gv_model(y ~ sex, dated, G)
  expect_equal(coef(gv_validate(model, remove = born > "2022-01-01")), coef(lr))
  expect_equal(coef(gv_validate(model, time = "born", cutoff = as.Date("2022-01-01"))), coef(lr))
})

test_that("rules see the pedigree, and those in it without records", {
  model <- gv_model(y ~ sex, records, G, pedigree = herd$pedigree)
  result <- gv_validate(model, remove = generation == 2, base = generation == 0, focal = generation != 1 & id > 9)
  expect_identical(focal_ids(result), with(herd$pedigree, sort(id[generation != 1 & id > 9])))
  by_ids <- gv_validate(model, remove = year == 2022, base = herd$pedigree$id[1:40], focal = focal_ids(result))
  expect_equal(coef(result), coef(by_ids))
  chosen <- records$sex == "F"
  expect_identical(
    focal_ids(gv_validate(model, remove = generation == 2, focal = generation == 2 & chosen)),
    sort(records$id[chosen & records$year == 2022])
  )
})

test_that("numbers are ids, and whole doubles are counts", {
  result <- gv_validate(fit, remove = year == 2022, focal = as.double(young[1:12]), interval = "boot", resamples = 200)
  expect_identical(focal_ids(result), sort(young[1:12]))
  refuses(gv_validate(fit, remove = year == 2022, focal = c(1, 3)), "2 focal individuals [(]'1', '3'[)]")
  refuses(gv_validate(fit, remove = year == 2022, focal = "7"), "1 focal individuals [(]'7'[)]")
})

test_that("options can differ by trait", {
  result <- gv_validate(fit, remove = year == 2022, focal = list(y = year == 2022), focal_variance = c(y = 2))
  expect_equal(coef(result)[["reliability"]] * 2, coef(lr)[["reliability"]] * lr$statistics$focal_variance[1])
})

test_that("a bad rule says what is wrong", {
  refuses(gv_validate(fit, remove = yaer == 2022), "Cannot evaluate `remove = yaer == 2022`.*not found")
  refuses(gv_validate(fit, remove = replace(year, 1:3, NA) == 2022), "neither true nor false for 3 of 80.*is.na")
  refuses(gv_validate(fit, remove = year == 1999), "removes 0 of the 80")
  other <- gv_model(y ~ sex, records[80:1, ], A)
  refuses(gv_validate(list(a = fit, b = other), remove = year == 2022), "same data")
})

test_that("models are compared, printed, plotted and reported with the rule's text", {
  both <- gv_validate(list(old = gv_model(y ~ sex, records, A), new = fit), remove = year %in% 2022, by = sex)
  expect_equal(coef(both)[["new:bias"]], coef(lr)[["bias"]])
  expect_output(print(both), "dispersion.*comparison")
  expect_output(print(summary(both)), "ias")
  pdf(NULL)
  on.exit(dev.off())
  expect_invisible(plot(both))
  folder <- gv_write(both, tempfile())
  expect_equal(read.csv(file.path(folder, "statistics.csv"))$estimate, both$statistics$estimate)
  expect_match(readLines(file.path(folder, "report.html")), "year %in% 2022", fixed = TRUE, all = FALSE)
  expect_true(file.exists(gv_report(lr, tempfile(fileext = ".html"))))
})

test_that("the accuracy is a statistic, and margins reach the verdicts", {
  wide <- gv_validate(fit, remove = year == 2022, bias_margin = 3)
  expect_lte(abs(coef(wide)[["accuracy"]]), 1)
  expect_output(print(summary(wide)), "Bias is sound: within -3.00 to 3.00")
})
