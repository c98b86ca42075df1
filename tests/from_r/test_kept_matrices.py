"""R holds a user's matrix as its numbers, from which a later session rebuilds the relationship."""

# ruff: noqa: F811 (r_environment is an imported fixture)

from r_support import r_environment, succeed  # noqa: F401


def test_fits_with_a_bare_matrix_or_none_validate_in_a_later_session(r_environment):
    script = """
    library(genoval)
    set.seed(1)
    ids <- paste0("a", 1:40)
    W <- scale(matrix(rbinom(2400, 2, 0.4), 40, dimnames = list(ids, NULL)))
    G <- tcrossprod(W) / 60
    records <- data.frame(id = ids, late = 1:40 > 30, y = rep(W %*% rnorm(60), 2) / 6 + rnorm(80))
    sire <- rep(c(NA, "a1", "a2"), c(10, 15, 15))
    pedigree <- data.frame(id = ids, sire = sire, dam = c(rep(NA, 10), rep(ids[3:8], 5)))
    fits <- lapply(
      list(G, `colnames<-`(G, NULL), `rownames<-`(G, NULL), gv_single_step(pedigree, G[11:40, 11:40])),
      function(K) gv_fit(y ~ 1, records, relationship = K)
    )
    fits <- c(fits, list(gv_fit(y ~ (1 | id), records)))
    before <- lapply(fits, function(fit) gv_validate(fit, remove = late)$statistics)
    session <- genoval:::session
    for (n in seq_along(fits)) {
      session$kept <- list()
      stopifnot(all.equal(gv_validate(fits[[n]], remove = late)$statistics, before[[n]]))
    }
    cat("validated", n)
    """
    assert "validated 5" in succeed("Rscript", "-e", script, env=r_environment)
