# Validation-set and leave-one-out MSE for fuel use on horsepower. The figures are published in
# James, Witten, Hastie and Tibshirani, An Introduction to Statistical Learning, 2nd ed., 5.3.
cars <- ISLR2::Auto

set.seed(1)
chosen <- sample(392, 196)
for (degree in 1:3) {
  fit <- lm(mpg ~ poly(horsepower, degree), cars, subset = chosen)
  print(mean((cars$mpg - predict(fit, cars))[-chosen]^2))
}

fit <- glm(mpg ~ horsepower, data = cars)
boot::cv.glm(cars, fit)$delta[1]
