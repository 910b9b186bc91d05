// Between Pulumi's spelling of a value and Terraform's, by the provider's own schema.

type Loose = ReturnType<typeof JSON.parse>;

const camel = (name) => name.replace(/_(.)/g, (_, letter) => letter.toUpperCase());
const snake = (name) => name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);

/** "aws:ec2/getAmi:getAmi" is aws_ami, and "gcp:compute/disk:Disk" is google_compute_disk. */
export function terraformType(token) {
  const name = snake(token.split(":").at(-1)).replace(/^(get)?_/, "");
  if (token.startsWith("gcp:")) return `google_compute_${name}`;
  return /^instance_(type|state)/.test(name) ? `aws_ec2_${name}` : `aws_${name}`;
}

/** Attributes and blocks alike. A list of at most one is a single value in Pulumi, and any other has a plural name. */
function fieldsOf(block) {
  const ofType = (type) => ({
    isList: ["list", "set"].includes(type?.[0]),
    inner: type?.[1]?.[0] === "object" && {
      attributes: Object.fromEntries(Object.entries(type[1][1]).map(([name, type]) => [name, { type }])),
    },
    isAttribute: true,
  });
  const fields = [
    ...Object.entries<Loose>(block.attributes ?? {}).map(([name, { type }]) => ({
      name,
      ...ofType(type),
      isOne: name === "resource_policies",
    })),
    ...Object.entries<Loose>(block.block_types ?? {}).map(
      ([name, { block: inner, nesting_mode: mode, max_items: most }]) => ({
        ...{ name, inner, isAttribute: false },
        ...{ isList: mode !== "single", isOne: most === 1 },
      }),
    ),
  ];
  return fields.map((field) => {
    const isPlural = field.isList && !field.isOne && !field.name.endsWith("s");
    const alias = isPlural ? `${camel(field.name)}s`.replace(/ys$/, "ies") : camel(field.name);
    return { ...field, alias: alias === "terraformLabels" ? "pulumiLabels" : alias };
  });
}

/** Terraform reads each string as a template. */
const literal = (value) => JSON.parse(JSON.stringify(value).replace(/([$%])\{/g, "$1$1{"));

export function toTerraform(inputs, block, needsAll = false) {
  const fields = fieldsOf(block);
  const given = Object.entries<Loose>(inputs).map(([key, value]) => {
    const { name, inner, isOne, isList, isAttribute } = fieldNamed(fields, key);
    const convert = (each) => (inner ? toTerraform(each, inner, isAttribute) : literal(each));
    return [name, isList ? (isOne ? [value] : value).map(convert) : convert(value)];
  });
  return Object.fromEntries([...(needsAll ? fields.map(({ name }) => [name, null]) : []), ...given]);
}

function fieldNamed(fields, key) {
  const field = fields.find(({ alias }) => alias === key);
  if (!field) throw new Error(`The provider's schema has nothing for ${key}`);
  return field;
}

export const terraformName = (key, block) => fieldNamed(fieldsOf(block), key).name;
export const pulumiName = (name, block) => fieldsOf(block).find((field) => field.name === name).alias;

export function toPulumi(values, block) {
  const pairs = fieldsOf(block).map(({ name, alias, inner, isOne, isList }) => {
    const convert = (each) => (inner && each ? toPulumi(each, inner) : each);
    const value = isList ? (values[name] ?? []).map(convert) : convert(values[name]);
    return [alias, isOne ? value[0] : value];
  });
  return Object.fromEntries(pairs.filter(([, value]) => value !== null && value !== undefined));
}
