test_that("later proofs are deregressed and regressed as lm does", {
  early <- data.frame(id = 1:20, ebv = sin(1:20), reliability = 0.5)
  later <- data.frame(id = 1:20, ebv = early$ebv + cos(3 * 1:20), reliability = seq(0.7, 0.95, length.out = 20))
  share <- (later$reliability - 0.5) / 0.5
  proof <- early$ebv + (later$ebv - early$ebv) / share
  found <- gv_validate_proofs(later, early, focal = 1:20)
  expect_equal(found$proofs$deregressed, proof)
  expect_equal(coef(found)[["slope"]], coef(lm(proof ~ early$ebv, weights = share))[[2]])
})
