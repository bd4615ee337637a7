function expectTree(actual, expected, path)
    % EXPECTTREE Assert the same classes, sizes, fields in order, keys, values and places.

    if nargin < 3
        path = '';
    end
    assert(strcmp(class(actual), class(expected)), ...
           'at %s: expected %s, got %s', path, class(expected), class(actual));
    if isa(expected, 'gpuArray')
        expectTree(gather(actual), gather(expected), path);
    elseif isobject(expected) || isa(expected, 'containers.Map')
        expectTree(partsOf(actual), partsOf(expected), [path ' as ' class(expected)]);
    elseif ~isequal(size(actual), size(expected))
        error('at %s: expected %s, got %s', path, mat2str(size(expected)), mat2str(size(actual)));
    elseif isstruct(expected)
        assert(isequal(fieldnames(actual), fieldnames(expected)), 'at %s: the fields differ', path);
        expectTree(struct2cell(actual), struct2cell(expected), path);
    elseif iscell(expected)
        for k = 1:numel(expected)
            expectTree(actual{k}, expected{k}, sprintf('%s{%d}', path, k));
        end
    else
        assert(issparse(actual) == issparse(expected) && isequaln(actual, expected), ...
               'at %s: the values differ', path);
    end
end

function parts = partsOf(value)
    switch class(value)
        case 'containers.Map'
            parts = {value.KeyType, value.ValueType, keys(value), values(value)};
        case 'dictionary'
            parts = {};
            if isConfigured(value)
                parts = {keys(value), values(value)};
            end
        case 'string'
            parts = {cellstr(value), ismissing(value)};
        case 'dlarray'
            parts = {dims(value), extractdata(value)};
        case 'table'
            parts = {value.Properties.VariableNames, value.Layer, value.Parameter, value.Value};
        case 'missing'
            parts = {};
    end
end
