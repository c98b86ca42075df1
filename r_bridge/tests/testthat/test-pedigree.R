test_that("a pedigree's columns are found alike in a data frame and a file, or named", {
  pedigree <- data.frame(Born = 2020:2022, Line = c("c", "d", "e"), Female_Parent = c("b", "c", "c"), Male_Parent = "a")
  path <- tempfile(fileext = ".csv")
  write.csv(pedigree, path)
  for (A in list(gv_pedigree(pedigree), gv_pedigree(path, depth = 2))) {
    expect_equal(A["d", "d"], 1.25)
    expect_equal(A$table$dam[1:3], pedigree$Female_Parent)
  }
  names(pedigree)[3:4] <- c("Mor", "Far")
  expect_error(gv_pedigree(pedigree), "not clear which columns", class = "gv_input_error")
  expect_equal(gv_pedigree(pedigree, sire = "Far", dam = "Mor")["d", "d"], 1.25)
})
