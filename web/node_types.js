// Which node types belong to this pack.

export const isPackType = (type) => type?.startsWith("GSVTON_") ?? false;
