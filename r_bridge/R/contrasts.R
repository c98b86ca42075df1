# Python codes every factor by treatment contrasts, and never sees the ones that a factor carries.

# `frame` is that of a wrapper, whose `formula` may be missing, or be formulas or their text.
refuse_own_contrasts <- function(data, frame) {
  formulas <- c(eval(quote(if (!base::missing(formula)) formula), frame))
  used <- tolower(unlist(lapply(formulas, variables_on_right)))
  for (name in names(data)[tolower(names(data)) %in% used]) {
    if (has_own_contrasts(data[[name]])) {
      stop_input(
        "The factor '", name, "' has contrasts of its own, but the coefficients would be treatment contrasts. ",
        "Remove them with `contrasts(data$", name, ") <- NULL`, and choose the reference level with relevel()."
      )
    }
  }
}

# Text that is no formula is left for Python to explain.
variables_on_right <- function(formula) {
  if (is.character(formula)) formula <- tryCatch(str2lang(formula), error = function(error) NULL)
  if (is.call(formula)) all.vars(formula[[length(formula)]])
}

has_own_contrasts <- function(x) {
  if (!is.factor(x) || is.null(attr(x, "contrasts"))) return(FALSE)
  own <- unname(as.matrix(stats::contrasts(x)))
  !isTRUE(all.equal(own, unname(stats::contr.treatment(nlevels(x)))))
}
