// A port of `mark_answer` in teaching/marking.py. The rules are in `key`, an `AnswerKey` as JSON.

const applySubstitutions = (rules, input) => rules.reduce((text, [pattern, replacement]) => text.replace(new RegExp(pattern, "g"), replacement), input);

// Returns [text, value, unit of the last digit] for each number that `answer` can mean.
function parseNumbers(key, answer) {
  const text = applySubstitutions(key.rewrite_rules, answer);
  return key.comma_rules.flatMap(([pattern, commaReplacement]) => {
    const numberText = text.replaceAll(",", commaReplacement);
    const parts = text.match(pattern) && numberText.match(key.number_pattern);
    if (!parts) return [];
    const [, sign, integerPart = 0, digits, exponent = 0, divisor = 1] = parts;
    const value = Number(integerPart) + Number(`${digits}e${exponent}`) / divisor;
    const unit = Number(`1e${exponent - (digits.split(".")[1] ?? "").length}`) / divisor;
    return Number.isFinite(value + unit) ? [[numberText, sign === "-" ? -value : value, unit]] : [];
  });
}

function matchTiers(key, numbers) {
  for (const tier of key.tiers) {
    const matches = tier.candidates.filter((candidate) => numbers.some(([text, value, unit]) =>
      text.match(tier.pattern) && Math.abs(value - candidate.value) <= candidate.tolerance + tier.last_digit_tolerance * unit
    )).map((candidate) => candidate.lines);
    if (matches.length) {
      const ambiguityLines = new Set(matches.map(String)).size > 1 ? tier.ambiguity_lines : [];
      return { verdict: tier.verdict, lines: [...tier.leading_lines, ...ambiguityLines, ...new Set(matches.flat())] };
    }
  }
  return numbers.length ? key.no_match_result : key.unreadable_result;
}

// Returns the { verdict, lines } that `key` gives to the text `input`.
function markAnswer(key, input) {
  const answer = input.trim(), textAnswer = key.text_answers.find(([text]) => text === answer);
  if (textAnswer) return textAnswer[1];
  const normalized = applySubstitutions(key.spelling_rules, answer.toLowerCase());
  const isMatch = (pattern) => normalized.match(pattern);
  const isRight = ({ verdict }) => verdict === "right";
  const numbers = parseNumbers(key, normalized);
  let result = matchTiers(key, numbers);
  if (numbers.length && key.wrong_units_result && isMatch(key.any_units_pattern)) {
    const factors = key.unit_rules.filter(([pattern]) => isMatch(pattern)).map(([, factor]) => factor);
    const converted = numbers.flatMap(([text, value, unit]) => factors.map((factor) => [text, value * factor, unit * factor]));
    const convertedResult = factors.length ? matchTiers(key, converted) : result;
    const hasWrongUnits = isRight(result) && !(factors.length && isRight(convertedResult));
    result = hasWrongUnits ? key.wrong_units_result : convertedResult;
  }
  if (isRight(result)) result = key.format_checks.find(([pattern]) => isMatch(pattern))?.[1] ?? result;
  return { verdict: result.verdict, lines: result.lines.map((line) => line.split("{answer}").join(answer)) };
}
