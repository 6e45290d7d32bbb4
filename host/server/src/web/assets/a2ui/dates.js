// Dates in the patterns of Unicode's TR35, as far as A2UI names them.

/**
 * @param {string | number} value
 * @param {string} pattern
 */
export function formatDate(value, pattern) {
  // A day without a time would be taken as in UTC, and be the day before in the west.
  const date = new Date(/^\d{4}-\d\d-\d\d$/.test(String(value)) ? `${value}T00:00` : value);
  if (Number.isNaN(date.getTime())) return "";
  /** @param {string} run */
  const field = (run) => {
    const padded = (/** @type {number} */ number) => String(number).padStart(run.length, "0");
    const style = run.length > 3 ? "long" : "short";
    switch (run[0]) {
      case "y":
        return padded(run.length === 2 ? date.getFullYear() % 100 : date.getFullYear());
      case "M":
        return run.length > 2 ? date.toLocaleString(undefined, { month: style }) : padded(date.getMonth() + 1);
      case "d":
        return padded(date.getDate());
      case "E":
        return date.toLocaleString(undefined, { weekday: style });
      case "h":
        return padded(date.getHours() % 12 || 12);
      case "H":
        return padded(date.getHours());
      case "m":
        return padded(date.getMinutes());
      case "s":
        return padded(date.getSeconds());
      case "a":
        return date.getHours() < 12 ? "AM" : "PM";
      default:
        return run.slice(1, -1) || "'";
    }
  };
  return pattern.replace(/'[^']*'|([yMdEhHmsa])\1*/g, field);
}
