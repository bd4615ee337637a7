function value = wrapMap(words, keys, values)
    % WRAPMAP A containers.Map, a dictionary or a Learnables table, for wrapValue.
    %   WORDS are the class's name, key type and value type, or ''. Each key is text or an int64.

    isText = cellfun('isclass', keys, 'char');
    if strcmp(words{1}, 'Learnables') && all(isText) && gpuferry.internal.hasClass('table')
        layers = regexprep(keys(:), '\.[^.]*$', '');
        parameters = regexprep(keys(:), '^.*\.', '');
        value = table(string(layers), string(parameters), values(:), ...
                      'VariableNames', {'Layer', 'Parameter', 'Value'});
        return
    end

    [keys, keyType] = typedKeys(keys, isText, words{2});
    valueType = words{3};
    isUniform = all(cellfun('isclass', values, valueType));
    if ~strcmp(valueType, 'char') % a fold or a concatenation can change class and size
        isUniform = isUniform && all(cellfun('prodofsize', values) == 1);
    end
    if strcmp(words{1}, 'dictionary') && gpuferry.internal.hasClass('dictionary')
        value = asDictionary(keys, keyType, values, valueType, isUniform);
        return
    end

    if ~any(strcmp(keyType, {'char', 'double', 'single', 'int32', 'uint32', 'int64', 'uint64'}))
        [keys, keyType] = deal(cellfun(@double, keys, 'UniformOutput', false), 'double');
    end
    isUniform = isUniform && (isNumberType(valueType) || strcmp(valueType, 'char'));
    keys(cellfun('isempty', keys)) = {char(zeros(1, 0))}; % Octave's Map refuses ''
    if ~isempty(keys)
        value = containers.Map(keys, values, 'UniformValues', isUniform);
    elseif isUniform
        value = containers.Map('KeyType', keyType, 'ValueType', valueType);
    else
        value = containers.Map('KeyType', keyType, 'ValueType', 'any');
    end
    if value.Count ~= numel(keys)
        error('gpuferry:mismatch', ['gpuferry: a map has a number and its digits as two keys, ' ...
                                    'which a containers.Map can''t. Rename one']);
    end
end

function answer = isNumberType(name)
    answer = ~isempty(regexp(name, '^(double|single|logical|u?int(8|16|32|64))$', 'once'));
end

function [keys, type] = typedKeys(keys, isText, type)
    if ~isNumberType(type)
        % Another language's keys: integers if they all are, and as doubles where that is exact.
        type = 'char';
        if isempty(keys) || any(isText)
            keys(~isText) = cellfun(@(key) sprintf('%d', key), keys(~isText), ...
                                    'UniformOutput', false);
            return
        end
        types = {'int64', 'double'};
        type = types{1 + all(abs([keys{:}]) <= int64(flintmax))};
    end
    for k = 1:numel(keys)
        if isText(k) && any(strcmp(type, {'int64', 'uint64'}))
            digits = uint64(keys{k} - '0'); % more than a double holds
            keys{k} = uint64(0);
            for digit = digits
                keys{k} = 10 * keys{k} + digit;
            end
        elseif isText(k)
            keys{k} = str2double(keys{k});
        end
        keys{k} = cast(keys{k}, type);
    end
end

function value = asDictionary(keys, keyType, values, valueType, isUniform)
    if isempty(valueType)
        value = dictionary();
        return
    end
    values = values(:);
    if isUniform && isNumberType(valueType)
        values = vertcat(cast(zeros(0, 1), valueType), values{:});
    elseif isUniform && strcmp(valueType, 'string')
        values = vertcat(string(cell(0, 1)), values{:});
    elseif isUniform && ~strcmp(valueType, 'cell') && ~isempty(values)
        values = vertcat(values{:});
    end
    if strcmp(keyType, 'char')
        value = dictionary(string(keys(:)), values);
    else
        value = dictionary(vertcat(cast(zeros(0, 1), keyType), keys{:}), values);
    end
end
