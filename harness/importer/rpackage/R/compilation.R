# Limits R's just-in-time compiler to code that runs often. Compiling this package and the hooked
# functions takes several seconds, which is many times what a typical script needs to run.

# After this many hook calls in one statement, compiling the hooks pays off.
max_interpreted_hook_calls <- 30000

# Returns the previous setting.
set_compiler_enabled <- function(is_enabled) {
  was_enabled <- session$is_compiler_enabled
  if (is_enabled != was_enabled) compiler::enableJIT(if (is_enabled) 3 else 0)
  session$is_compiler_enabled <- is_enabled
  was_enabled
}

is_hook_heavy <- function() session$hook_call_count > max_interpreted_hook_calls

# Whether the code of `flow` may run R code of the script's own repeatedly.
may_iterate <- function(flow) {
  flow$has_function || length(flow$inlined_functions) > 0 ||
    any(c("for", "while", "repeat", "replicate", "source", "%do%") %in% flow$function_names)
}
