# The type III tests of car::Anova().

groups$type3 <- function(fit, job) correct_car_tests(car_anova(fit, job, 3), fit, job, 3)
