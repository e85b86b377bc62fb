// As shop.py, for the Node agents.
const rules = Array.from({ length: 600 }, (_, number) => `Rule ${number}: answer plainly and briefly.\n`).join("");
const descriptions = [["find_order", "Says where an order is."], ["refund_order", "Refunds an order."]];

exports.CLAUDE = "claude-sonnet-4-5";
exports.QUESTIONS = [81, 82, 83].map((number) => `Where is order ${number}?`);
exports.findOrder = ({ number }) => `Order ${number} is in the van.`;
exports.tools = (turn) => (process.env.FAULT === "reorder" && turn % 2 ? descriptions.toReversed() : descriptions);
exports.systemPrompt = () => {
  const clock = process.env.FAULT === "clock" ? `The time is ${new Date().toISOString()}.\n` : "";
  return `You help the customers of a shop.\n${clock}${rules}`;
};
