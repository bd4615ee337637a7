function [form, kind, content, detail] = unwrapValue(value)
    % UNWRAPVALUE A value that the gateway can't read, in terms that it can. wrapValue undoes it.
    %   KIND travels as the node's class. By FORM, the rest is:
    %     'plain'    CONTENT is an array, a row of text or a cell array.
    %     'map'      CONTENT holds the values, and DETAIL the keys: each is text or an int64.
    %     'sparse'   CONTENT is {indices, values}, and DETAIL the size.
    %     'nothing'  There is no more.
    %     'refused'  DETAIL says why. The gateway raises it, since it knows the path.

    [form, kind, content, detail] = deal('plain', '', [], []);
    if ischar(value)
        kind = ['matlab:char' sprintf(':%d', size(value))];
        content = '';
        if ~isempty(value)
            content = num2cell(value(:, :), 2);
        end
    elseif isa(value, 'string')
        [form, kind, content] = ofString(value);
    elseif isa(value, 'missing') && isscalar(value)
        [form, kind] = deal('nothing', 'matlab:missing');
    elseif isa(value, 'dlarray')
        [kind, content] = deal(['matlab:dlarray:' dims(value)], extractdata(value));
    elseif isa(value, 'containers.Map')
        kind = ['matlab:Map:' value.KeyType ':' value.ValueType];
        [form, content, detail] = deal('map', values(value), asKeys(keys(value)));
    elseif isa(value, 'dictionary')
        [form, kind, content, detail] = ofDictionary(value);
    elseif isa(value, 'table') && isLearnables(value)
        [form, kind, content] = deal('map', 'matlab:Learnables', value.Value);
        detail = strcat(cellstr(value.Layer), {'.'}, cellstr(value.Parameter));
    elseif (isnumeric(value) || islogical(value) || isa(value, 'gpuArray')) && issparse(value)
        [rows, columns, entries] = find(value);
        content = {int64([reshape(rows, 1, []); reshape(columns, 1, [])] - 1), entries};
        [form, detail] = deal('sparse', size(value));
    else
        [form, detail] = deal('refused', [class(value) ' data can''t be shared. ' advice(value)]);
    end
end

function [form, kind, content] = ofString(value)
    [form, kind, content] = deal('plain', 'matlab:string', cellstr(value));
    content(ismissing(value)) = {missing};
    if isscalar(content)
        content = content{1};
        if ~ischar(content)
            form = 'nothing';
        end
    end
end

function [form, kind, content, detail] = ofDictionary(value)
    [form, kind, content, detail] = deal('map', 'matlab:dictionary', {}, {});
    if ~isConfigured(value)
        return
    end
    [own, content] = deal(keys(value), values(value));
    kind = [kind ':' class(own) ':' class(content)];
    if ~iscell(content)
        content = num2cell(content);
    end
    if isa(own, 'string') && ~any(ismissing(own))
        detail = cellstr(own);
    elseif (isnumeric(own) && isreal(own)) || islogical(own)
        detail = asKeys(num2cell(own));
    else
        form = 'refused';
        detail = 'a dictionary can be shared only if its keys are real numbers or text';
    end
end

function keys = asKeys(keys)
    % A number that no int64 holds goes as its digits.
    for k = find(~cellfun('isclass', keys(:)', 'char'))
        if keys{k} == int64(keys{k}) && keys{k} < intmax('int64')
            keys{k} = int64(keys{k});
        elseif isinteger(keys{k})
            keys{k} = sprintf('%u', keys{k});
        else
            keys{k} = sprintf('%.17g', keys{k});
        end
    end
end

function answer = isLearnables(value)
    % Its keys are Layer.Parameter, and are split again at the last dot.
    isText = @(column) isa(column, 'string') || iscellstr(column);
    answer = isequal(value.Properties.VariableNames, {'Layer', 'Parameter', 'Value'}) && ...
        isText(value.Layer) && isText(value.Parameter) && iscell(value.Value) && ...
        isequal(size(value.Value), size(cellstr(value.Layer)), ...
                size(cellstr(value.Parameter))) && ...
        all(cellfun('isempty', strfind(cellstr(value.Parameter), '.')));
end

function text = advice(value)
    switch class(value)
        case 'function_handle'
            text = 'Leave it out, or pass its name as text';
        case {'table', 'timetable'}
            text = ['Only a table of Layer, Parameter and Value can. ' ...
                    'Pass table2struct(T, ''ToScalar'', true)'];
        case 'dlnetwork'
            text = 'Pass its Learnables and its State';
        case 'Composite'
            text = 'Export on each worker, or pass one element, such as c{1}';
        otherwise
            text = 'Convert it to numbers, text, structs or cells';
    end
end
