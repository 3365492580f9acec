# Existing predictions, which are scored as an lm that has only an offset.

register_model_kind("predictions", function(call_fitter, job) call_fitter(quote(lm)))
