test_that("calves are scored with their pedigree, after a pedigree or single-step fit", {
  old <- records[records$year < 2022, ]
  parents <- herd$pedigree[1:80, ]
  calves <- herd$pedigree[81:120, ]
  joint <- predictions(old, A)[as.character(calves$id)]
  from_parents <- gv_fit(y ~ sex, old, gv_pedigree(parents), variances = given)
  expect_equal(predict(from_parents, pedigree = calves), joint)
  refuses(gv_score(from_parents, herd$M), "has no markers")

  H <- function(rows) gv_single_step(herd$pedigree[rows, ], gv_grm(herd$M[rows, ], reference = parents$id), tune = "none")
  single_step <- gv_fit(y ~ sex, old, H(1:80), variances = given)
  forget()
  write.csv(calves, file <- tempfile(fileext = ".csv"), row.names = FALSE)
  scores <- gv_score(single_step, herd$M[81:120, ], pedigree = file)$scores
  expect_equal(scores$prediction, unname(predictions(old, H(1:120))[scores$id]), tolerance = 1e-6)
  expect_identical(nrow(gv_marker_effects(single_step)), 60L)
})
